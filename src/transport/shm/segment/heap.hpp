#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "memory/memory_handle.hpp"
#include "transport/shm/segment/shared_segment.hpp"

namespace dunlin::shm {

// This rank's memory that the other ranks of its node can map. Thread-safe. Pages are allocated
// on first touch, and stay valid for local peers after this rank has terminated.
class Heap {
 public:
  struct Arena {
    Aint address;
    Bytes size;
    SharedOffset shared_offset;
  };

  enum class CoreDump { exclude, include };

  explicit Heap(SharedSegment& segment, CoreDump core_dump = CoreDump::exclude);
  ~Heap();

  // Aligned to at least `false_sharing_size`. Fails with no_mem.
  std::byte* allocate(Bytes size, Bytes alignment = false_sharing_size);
  // Returns null instead of growing the arenas beyond `get_max_bytes()` in all.
  std::byte* try_allocate(Bytes size, Bytes alignment, const std::function<Bytes()>& get_max_bytes);
  std::byte* allocate_zeroed(Bytes size, Bytes alignment = false_sharing_size);
  // Returns false if `start` is not an allocation.
  bool free(void* start);
  // Returns the pages of freed memory to the system.
  void trim();

  std::span<const Arena> get_arenas() const {
    return std::span(arenas_).first(arena_count_.load(std::memory_order_acquire));
  }

  // Accepts any address, inside the heap or not. Takes no lock.
  MemoryHandle get_memory_handle(const void* start, Bytes size) const {
    const auto address = reinterpret_cast<Aint>(start);
    for (int i = arena_count_.load(std::memory_order_acquire); i-- > 0;) {
      const Arena& arena = arenas_[i];
      const auto offset = static_cast<Bytes>(address - arena.address);
      if (offset < arena.size && size <= arena.size - offset) {
        return {address, arena.shared_offset + offset};
      }
    }
    return {address};
  }
  SharedOffset get_shared_offset(const void* allocated) const {
    return get_memory_handle(allocated, 0).shared_offset;
  }

 private:
  static constexpr int max_arena_count = 96;
  class RangeAllocator;

  bool try_add_arena(Bytes min_bytes, Bytes max_total_bytes);
  void extend_core_dump(Bytes address, Bytes size);

  SharedSegment& segment_;
  std::atomic<int> arena_count_ = 0;
  std::array<Arena, max_arena_count> arenas_{};
  const CoreDump core_dump_;
  std::array<Bytes, max_arena_count> dumped_bytes_{};  // from the start of each arena
  std::mutex mutex_;
  std::unique_ptr<RangeAllocator> allocator_;
};

}  // namespace dunlin::shm
