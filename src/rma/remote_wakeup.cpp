#include "rma/remote_wakeup.hpp"

#include <algorithm>

#include "rma/window/progress_hook.hpp"

namespace dunlin::rma {
namespace {

// MPI_Wait on a request does not run `wait_for_target`, so this hook sends the remote wakeups.
class RemoteWakeupHook final : public WindowProgressHook {
 public:
  explicit RemoteWakeupHook(WindowState& window) : WindowProgressHook(window) {}

 private:
  bool try_finish() override {
    window_.has_wakeup_hook = window_.active_request_count > 0;
    if (window_.has_wakeup_hook && wakeup_timer_.is_due(window_.active_request_count)) {
      for (Target* target : window_.pending_targets) {
        if (target->local_completion.pending_count) RemoteWakeupTimer::wake_target(*target);
      }
    }
    return !window_.has_wakeup_hook;
  }

  RemoteWakeupTimer wakeup_timer_;
};

}  // namespace

// A software provider serves RMA only while its target polls, and reports no completion there. The
// target would therefore sleep during a transfer, unless a packet arrives periodically.
void RemoteWakeupTimer::wake_target(Target& target) {
  const WindowState& window = target.window;
  if (&target == &window.get_self()) return;
  if (target.local_peer ||
      (window.rdma &&
       target.local_completion.pending_count + target.remote_completion.pending_count > 0)) {
    window.vci.request_remote_progress(target.proc);
  }
}

bool RemoteWakeupTimer::has_deadline_passed() {
  poll_count_ = 0;
  const os::Nanoseconds now = os::get_monotonic_time();
  if (now < deadline_) return false;
  const bool is_first_check = interval_ == 0;
  interval_ = std::clamp(2 * interval_, tuning::min_wakeup_interval, tuning::max_wakeup_interval);
  deadline_ = now + interval_;
  return !is_first_check;
}

void start_remote_wakeup_hook(WindowState& window) {
  if (!std::exchange(window.has_wakeup_hook, true)) new RemoteWakeupHook(window);
}

}  // namespace dunlin::rma
