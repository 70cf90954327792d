#include "coll/shm/reclaim_tracker.hpp"

namespace dunlin::coll {

// Starts with the slowest rank, so that only its cache line is polled while it lags.
bool ReclaimTracker::try_reclaim(SequenceNumber target) {
  const auto rank_count = static_cast<int>(controls_.size());
  SequenceNumber min_finished = controls_[local_rank_].finished.load(std::memory_order_relaxed);
  for (int i = 0, rank = slowest_rank_; i < rank_count;
       ++i, rank = rank + 1 == rank_count ? 0 : rank + 1) {
    const SequenceNumber finished = controls_[rank].finished.load(std::memory_order_acquire);
    if (!has_reached(finished, target)) {
      slowest_rank_ = rank;
      waiter_.await_finished(rank, target);
      return false;
    }
    if (has_reached(min_finished, finished)) min_finished = finished;
  }
  reclaimed_ = min_finished;
  return true;
}

}  // namespace dunlin::coll
