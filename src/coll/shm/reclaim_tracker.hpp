#pragma once

#include <span>

#include "coll/shm/flag_waiter.hpp"
#include "coll/shm/shm_layout.hpp"

namespace dunlin::coll {

// Tracks the sequence number up to which all ranks have finished reading. Memory that was last
// published at or before it may be reused.
class ReclaimTracker {
 public:
  ReclaimTracker(std::span<const RankControl> controls, int local_rank, FlagWaiter& waiter)
      : controls_(controls), local_rank_(local_rank), waiter_(waiter) {}

  // Whether memory last published at `last_use` may be written at `current`. If not, the waiter
  // awaits the rank that prevents it.
  bool is_reusable(SequenceNumber last_use, SequenceNumber current) {
    return is_known_free(last_use, current) || try_reclaim(last_use);
  }
  // The same, without reading shared memory.
  bool is_known_free(SequenceNumber last_use, SequenceNumber current) const {
    return last_use - reclaimed_ - 1 >= current - reclaimed_;
  }
  // Whether all ranks have finished `target`. If not, the waiter awaits one that has not.
  bool try_reclaim(SequenceNumber target);
  // For a caller that knows by other means that all ranks have finished `target`.
  void mark_reclaimed(SequenceNumber target) {
    if (has_reached(target, reclaimed_)) reclaimed_ = target;
  }

 private:
  SequenceNumber reclaimed_ = 0;
  int slowest_rank_ = 0;
  const std::span<const RankControl> controls_;
  const int local_rank_;
  FlagWaiter& waiter_;
};

}  // namespace dunlin::coll
