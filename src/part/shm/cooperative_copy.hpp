#pragma once

#include <algorithm>
#include <atomic>

#include "base/range.hpp"
#include "memory/memory_handle.hpp"
#include "memory/shared_chunk_counter.hpp"
#include "part/tuning.hpp"

namespace dunlin::part {

// A large pull, of which a polling sender writes some chunks. All zero is the idle state.
class CooperativeCopy {
 public:
  using End = SharedChunkCounter::End;

  // Called by the receiver, once the previous copy has finished. `destination` is the start of its
  // buffer.
  void start(Range bytes, const MemoryHandle& destination) {
    counter_.advance_generation();
    bytes_ = bytes;
    destination_ = destination;
    const std::uint64_t chunk_count = divide_round_up(bytes.size(), get_chunk_bytes());
    descriptor_.store(std::uint64_t{counter_.get_generation()} << 32 | chunk_count,
                      std::memory_order_release);
  }
  bool has_started() const { return descriptor_.load(std::memory_order_relaxed) != 0; }

  // Claims one chunk and calls `copy(Range chunk, MemoryHandle destination)`, which returns whether
  // it succeeded. Returns false if no chunk is left.
  template <class Copy>
  bool try_copy_chunk(End end, Copy copy) {
    const std::uint64_t descriptor = descriptor_.load(std::memory_order_acquire);
    const auto chunk_count = static_cast<std::uint32_t>(descriptor);
    const auto index = counter_.try_claim_chunk(end, descriptor >> 32, chunk_count);
    if (!index) return false;
    const Bytes begin = bytes_.begin + *index * get_chunk_bytes();
    const Range chunk{begin, std::min(begin + get_chunk_bytes(), bytes_.end)};
    counter_.report_chunks(1, copy(chunk, destination_ + begin), chunk_count);
    return true;
  }

  // These two are for the receiver.
  Range get_byte_range() const { return bytes_; }
  SharedChunkCounter::Outcome get_outcome() const {
    return counter_.get_outcome(
        static_cast<std::uint32_t>(descriptor_.load(std::memory_order_relaxed)));
  }

 private:
  Bytes get_chunk_bytes() const {
    constexpr Bytes max_chunk_count = 0xffff;
    return std::max(tuning::cooperative_chunk_bytes,
                    divide_round_up(bytes_.size(), max_chunk_count));
  }

  SharedChunkCounter counter_;
  // The generation and the chunk count. The receiver's release store publishes the two fields
  // below, which do not change while a chunk is claimed.
  std::atomic<std::uint64_t> descriptor_;
  Range bytes_;
  MemoryHandle destination_;
};

}  // namespace dunlin::part
