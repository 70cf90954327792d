// Wakeups of targets that do not reply because they are not polling.
#pragma once

#include "engine/runtime.hpp"
#include "rma/tuning.hpp"
#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// Wakes a target that does not reply, with exponential backoff.
class RemoteWakeupTimer {
 public:
  // Call it in each iteration of a wait. Returns true if a wakeup is due.
  bool is_due(std::uint64_t ack_number) {
    if (ack_number != ack_number_) *this = {};
    ack_number_ = ack_number;
    return (++poll_count_ >= tuning::polls_per_clock_read || get_runtime().is_oversubscribed()) &&
           has_deadline_passed();
  }
  // Hold the VCI lock.
  static void wake_target(Target& target);

 private:
  bool has_deadline_passed();

  std::uint64_t ack_number_ = 0;
  std::uint32_t poll_count_ = 0;
  os::Nanoseconds interval_ = 0;
  os::Nanoseconds deadline_ = 0;
};

// Wakes the targets of the window's active requests until none is left. Hold the VCI lock.
void start_remote_wakeup_hook(WindowState& window);

}  // namespace dunlin::rma
