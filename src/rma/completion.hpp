// Waiting for a target, and for the operations in flight to it.
#pragma once

#include "engine/progress/wait.hpp"
#include "rma/packet.hpp"
#include "rma/remote_wakeup.hpp"
#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// Makes progress until `condition`, which runs under the VCI lock, is true. Do not hold the lock.
template <class Condition>
[[gnu::always_inline]] inline void wait_for_target(Target& target, const Condition& condition) {
  Vci& vci = target.window.vci;
  RemoteWakeupTimer wakeup_timer;
  const auto check_or_wake = [&] {
    const std::scoped_lock lock(vci);
    if (condition()) return true;
    if (wakeup_timer.is_due(target.last_acked)) RemoteWakeupTimer::wake_target(target);
    return false;
  };
  wait_until(vci, check_or_wake, {.peer = target.proc, .context = target.window.context});
}

// Throws if an operation that `completion` has counted ended because `target` failed.
inline void check_completion(Target& target, const transport::Completion& completion) {
  if (completion.status == transport::CompletionStatus::success) [[likely]] {
    return;
  }
  throw_if_failed(target.window.vci, target.window.make_wait_target(target.rank));
}

// Call it under the VCI lock for each operation that does not complete immediately.
inline void mark_pending(Target& target) {
  target.has_pending_operations.store(true, std::memory_order_relaxed);
  if (!std::exchange(target.is_in_pending_list, true)) {
    target.window.pending_targets.push_back(&target);
  }
}

enum class CompletionLevel {
  origin,   // the user buffers may be reused
  ordered,  // and incomplete operations are ordered before any later packet
  target,   // the operations are complete at the target
};

// Waits for the operations that were issued before the call.
void flush_target(Target& target, CompletionLevel level);
void flush_targets(WindowState& window, CompletionLevel level);
// Waits until no operation is in flight, and ignores those that have failed.
void drain_targets(WindowState& window);
// Waits until the target has handled all packets sent so far.
void wait_for_acks(Target& target);
// Sends a packet and waits until it has left: the target may be blocked on it, and this process may
// stop polling.
void send_sync_packet(Target& target, const Header& header);
// Throws if a target has reported a range error since the last call.
void check_range_errors(WindowState& window);

// Counts the fragments of one request-based operation.
class RequestCompletion : public transport::Completion, public Pooled {
 public:
  explicit RequestCompletion(Target& target) : target_(target) {}

  // Call it after all fragments are issued.
  static Request& make_request(std::unique_ptr<RequestCompletion> completion);

 private:
  static void complete_request(transport::Completion& base_completion);

  Target& target_;
  Request* request_ = nullptr;
};

}  // namespace dunlin::rma
