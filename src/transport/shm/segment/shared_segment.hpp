// The shared-memory segment of a node: one sparse file. It begins with each rank's control block
// and receive FIFOs, which are valid when all zero, so ranks start without synchronizing. Arenas
// follow; a rank adds them on demand, and its local peers map them on first use.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/types.hpp"
#include "memory/memory_handle.hpp"
#include "os/event_count.hpp"
#include "os/xpmem.hpp"

namespace dunlin::shm {

constexpr int vci_count = 8;

struct RankControlBlock {
  alignas(false_sharing_size) os::EventCount wakeup_event;  // wakes the rank's waiting threads
  alignas(false_sharing_size) os::EventCount progress_thread_event;  // wakes its progress thread
  std::atomic<std::uint32_t> incoming_ring_count;  // each sender increments it for a new ring

  alignas(false_sharing_size)
      std::atomic<pid_t> pid;  // owner only; a release store publishes what follows
  int segment_fd;              // the owner's descriptor of this file
  std::uint64_t token;         // the value stored at `token_address` in the owner
  Aint token_address;
  os::XpmemSegment xpmem_segment;
  cpu_set_t cpus;
  std::atomic<bool> is_finalized;  // owner only: MPI is finalized and not reinitialized

  std::atomic<SharedOffset> diagnostics;  // owner only: the location of its published wait state

  // By VCI, and owner only: see ReceiveFifoWriter.
  struct alignas(cache_line_bytes) FifoWriter {
    std::atomic<bool> is_reserving;
  };
  std::array<FifoWriter, vci_count> fifo_writers;

  // Whether the rank has started, and its pid no longer exists.
  bool has_terminated() const;
};

class SharedSegment {
 public:
  // Maps the file `fd`, which must stay open, of a node with `rank_count` ranks.
  SharedSegment(int fd, int rank_count);
  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;
  ~SharedSegment();

  int get_fd() const { return fd_; }
  int get_rank_count() const { return rank_count_; }
  RankControlBlock& get_control_block(int local_index) const {
    return control_blocks_[local_index];
  }
  // `fifo_memory_bytes` of initially zero memory.
  std::byte* get_fifo_memory(int local_index, int vci_index) const;

  // Maps the arena on first use. Fails with no_mem if it cannot be mapped.
  std::byte* resolve(SharedOffset shared_offset) {
    const auto bits = static_cast<std::uint64_t>(shared_offset);
    std::byte* arena = arena_addresses_[bits >> offset_bits].load(std::memory_order_acquire);
    return (arena ? arena : map_arena(bits >> offset_bits)) + bits % (1ULL << offset_bits);
  }

  // For callers that can copy instead. Null if the arena cannot be mapped, or would take too much
  // of a limited address space.
  std::byte* try_resolve(SharedOffset shared_offset) {
    const auto arena_index = static_cast<std::uint64_t>(shared_offset) >> offset_bits;
    const bool is_mapped = arena_addresses_[arena_index].load(std::memory_order_relaxed) != nullptr;
    return is_mapped || try_map_arena(arena_index) ? resolve(shared_offset) : nullptr;
  }

  Bytes get_file_offset(SharedOffset shared_offset) const;

  // Adds `size` bytes of zeroes, a multiple of the page size, to the file.
  SharedOffset add_arena(Bytes size);

  // Zeroes a range and frees its pages. Returns false on failure.
  bool discard_pages(SharedOffset start, Bytes size);
  // For a node whose ranks have all terminated. If it returns true, the file may be closed.
  bool try_map_all_arenas();

 private:
  static constexpr int offset_bits = 48;
  static constexpr int max_arena_count = 1 << 15;
  struct Header;

  std::byte* map_arena(std::uint64_t arena);
  bool try_map_arena(std::uint64_t arena);
  std::uint32_t get_arena_limit() const;

  int fd_;
  int rank_count_;
  Bytes fixed_size_;
  Header* header_;
  RankControlBlock* control_blocks_;
  std::byte* fifos_;
  std::atomic<std::byte*>* arena_addresses_;
  std::atomic<Bytes> optional_mapped_bytes_ = 0;  // by `try_resolve`
  std::mutex mapping_mutex_;
};

}  // namespace dunlin::shm
