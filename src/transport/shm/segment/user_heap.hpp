#pragma once

#include <mutex>
#include <set>

#include "transport/shm/segment/heap.hpp"

namespace dunlin::shm {

// The memory that MPI_Alloc_mem and the allocating window calls give to the program. It has arenas
// of its own, so a local peer maps them only for single copies, and may decline to. A process has
// one instance, which is thread-safe.
class UserHeap {
 public:
  explicit UserHeap(SharedSegment& segment);

  // Behaves like memory from malloc in a forked child. It is private memory where shared memory
  // would take too much of a limited address space. Fails with no_mem.
  std::byte* allocate(Bytes size, Bytes alignment);
  // For MPI_Win_allocate_shared: always shared, also with a forked child.
  std::byte* allocate_shared(Bytes size, Bytes alignment) {
    return shared_window_heap_.allocate(size, alignment);
  }
  // Returns false if `start` is not an allocation.
  bool free(void* start);
  void trim();

  // Accepts any address, inside the heap or not. Takes no lock.
  MemoryHandle get_memory_handle(const void* start, Bytes size) const {
    const MemoryHandle handle = heap_.get_memory_handle(start, size);
    return handle.get_type() == MemoryHandle::Type::shared_heap
               ? handle
               : shared_window_heap_.get_memory_handle(start, size);
  }

 private:
  std::byte* allocate_private(Bytes size, Bytes alignment);
  void prepare_fork();
  void finish_fork_in_parent();
  void finish_fork_in_child();

  SharedSegment& segment_;
  Heap heap_;
  Heap shared_window_heap_;
  std::mutex mutex_;  // guards the next two members, and is held during a fork
  std::set<void*> private_allocations_;
  std::array<int, 2> fork_pipe_{-1, -1};
  bool is_forked_child_ = false;
};

}  // namespace dunlin::shm
