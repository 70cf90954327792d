#pragma once

#include <cstdint>

#include "coll/mismatch/signature.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll {

// Decides which small calls check whether all ranks have device buffers. A check would double the
// latency of a call on host buffers, so it is rare until one succeeds. All ranks know each outcome,
// and so keep equal schedules. Only the call that holds the context's ticket may update it.
class DeviceCheckSchedule {
 public:
  // In these collectives each rank waits for all others anyway.
  static constexpr bool covers(Kind kind) {
    return kind == Kind::allreduce || kind == Kind::allgather || kind == Kind::alltoall;
  }

  void enable() { next_call_number_ = 0; }
  bool is_due(std::uint64_t call_number) const { return call_number >= next_call_number_; }
  void record_check(std::uint64_t call_number, bool has_succeeded) {
    if (has_succeeded) remaining_check_count_ = tuning::device_checks_after_success;
    if (remaining_check_count_ > 0) --remaining_check_count_;
    next_call_number_ =
        call_number + (remaining_check_count_ > 0 ? 1 : tuning::device_check_period);
  }

 private:
  std::uint64_t next_call_number_ = UINT64_MAX;
  int remaining_check_count_ = 0;
};

}  // namespace dunlin::coll
