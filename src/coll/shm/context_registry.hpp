#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/types.hpp"

namespace dunlin::shm {
class Heap;
}

namespace dunlin::coll {

struct ShmLayout;

// The shared memory of the contexts that this process has allocated. Before freeing one, it
// compares the ranks' call logs: two ranks that each pass their own rank as the root of a broadcast
// read no slot, and so detect no mismatch themselves.
class ShmContextRegistry {
 public:
  // Returns null if this process has `max_context_count` contexts, or too little address space.
  // `ranks` maps local ranks to team ranks.
  std::byte* allocate_context(shm::Heap& heap, const ShmLayout& layout, std::vector<Rank> ranks);
  // For memory that no rank has used or will use.
  void free_unused_context(shm::Heap& heap, std::byte* memory);

  // Fails if the ranks of any context, freed or live, made different calls.
  CheckResult check_call_logs(shm::Heap& heap);

  // Whether this process has raised a mismatch error. One such error is enough for a job.
  std::atomic<bool> has_reported_mismatch = false;

  std::size_t max_context_count = 128;

 private:
  struct Entry {
    std::byte* memory;
    Bytes size;
    std::vector<Rank> ranks;
  };

  void free_departed_contexts(shm::Heap& heap);

  std::mutex mutex_;
  std::vector<Entry> entries_;
  CheckResult result_;
};

}  // namespace dunlin::coll
