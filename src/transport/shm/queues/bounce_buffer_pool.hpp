#pragma once

#include <vector>

#include "transport/capabilities.hpp"
#include "transport/shm/queues/tuning.hpp"
#include "transport/shm/segment/heap.hpp"

namespace dunlin::shm {

// Shared bounce buffers of one size, whose ownership moves with the data. A rank that receives a
// message in one adopts it and sends in it next: the lines that it has just read are in its own
// cache, while those of its ring are in the reader's.
//
// The fragments of a message are contiguous in their bounce buffer, so that both cores' hardware
// prefetchers continue from one into the next. Separate ones take 25% longer between distant cores.
//
// A buffer helps only if messages also come back. So a rank adds one for each message that it has
// received without one, and releases those that it cannot use to the rank that allocated them.
class BounceBufferPool {
 public:
  // The first line of a buffer holds its release flag. The data may start anywhere in the second.
  static constexpr Bytes data_offset = cache_line_bytes;

  BounceBufferPool(Heap& heap, Bytes max_message_bytes, std::uint32_t max_free_count)
      : heap_(heap), max_message_bytes_(max_message_bytes), max_free_count_(max_free_count) {}

  // Adds a buffer if none is free, at the cost of a credit. Returns whether one is free.
  bool try_prepare_buffer() {
    return !free_buffers_.empty() || (credit_count_ > 0 && try_add_buffer());
  }
  // The most recently adopted buffer. `try_prepare_buffer` must have returned true.
  SharedOffset acquire_buffer() {
    const SharedOffset buffer = free_buffers_.back();
    free_buffers_.pop_back();
    return buffer;
  }
  // `memory` is the local address of `buffer`.
  void adopt_buffer(SharedOffset buffer, std::byte* memory);
  void record_message_without_buffer() {
    credit_count_ = std::min(credit_count_ + 1, max_free_count_);
  }

 private:
  bool try_add_buffer();

  std::vector<SharedOffset> free_buffers_;
  std::uint32_t credit_count_ = 0;        // one for each message received without a buffer
  std::uint32_t next_checked_index_ = 0;  // in `allocated_buffers_`
  std::vector<std::byte*> allocated_buffers_;
  Heap& heap_;
  const Bytes max_message_bytes_;
  const std::uint32_t max_free_count_;
};

// A bounce buffer that carries a message of `size` bytes. A size of 0 means none.
struct BounceBufferRange {
  SharedOffset buffer = SharedOffset::none;
  Bytes size = 0;
};

}  // namespace dunlin::shm
