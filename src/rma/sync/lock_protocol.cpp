#include "rma/sync/lock_protocol.hpp"

#include "rma/completion.hpp"
#include "rma/packet.hpp"
#include "rma/window/progress_hook.hpp"

namespace dunlin::rma {
namespace {

bool try_acquire(LockRequest& request, const WindowState& window) {
  if (!request.try_acquire()) return false;
  if (request.should_wake_next()) window.wake_local_peers();
  return true;
}

void acquire_local_lock(Target& target, LockMode mode) {
  WindowState& window = target.window;
  EpochLock& lock = target.shared_state->epoch_lock;
  LockRequest request(lock, mode);
  const auto try_lock = [&] {
    if (try_acquire(request, window)) return true;
    blocking_peer = {.peer = target.proc, .is_lock = true};
    window.throw_if_member_failed();
    return false;
  };
  wait_until(window.vci, try_lock, {.peer = target.proc, .context = window.context});
}

// The next waiter may be a request that the target queued for a rank on another node.
void release_local_lock(Target& target, LockMode mode) {
  WindowState& window = target.window;
  if (!target.shared_state->epoch_lock.release(mode)) return;
  window.wake_local_peers();
  if (std::ssize(window.local_ranks) < window.size) RemoteWakeupTimer::wake_target(target);
}

class RemoteLockRequest final : public WindowProgressHook {
 public:
  RemoteLockRequest(Target& origin, const LockRequest& request)
      : WindowProgressHook(origin.window), origin_(origin), request_(request) {}

 private:
  bool try_finish() override {
    if (!try_acquire(request_, window_)) return window_.has_member_failed();
    send_packet(origin_, PacketKind::lock_granted);
    return true;
  }

  Target& origin_;
  LockRequest request_;
};

}  // namespace

void acquire_lock(Target& target, LockMode mode) {
  if (has_any_failure())
    throw_if_failed(target.window.vci, target.window.make_wait_target(target.rank));
  if (target.shared_state) return acquire_local_lock(target, mode);
  Header header = make_header(target, PacketKind::lock);
  header.mode = mode;
  send_packet(target, header);
  wait_for_target(target, [&] {
    if (std::exchange(target.is_lock_granted, false)) return true;
    target.window.throw_if_member_failed();
    return false;
  });
}

void release_lock(Target& target, LockMode mode) {
  if (target.shared_state) return release_local_lock(target, mode);
  Header header = make_header(target, PacketKind::unlock);
  header.mode = mode;
  send_sync_packet(target, header);
}

void handle_lock_request(Target& origin, LockMode mode) {
  LockRequest request(origin.window.get_shared_state().epoch_lock, mode);
  if (try_acquire(request, origin.window)) return send_packet(origin, PacketKind::lock_granted);
  new RemoteLockRequest(origin, request);
}

void handle_unlock_request(Target& origin, LockMode mode) {
  release_local_lock(origin.window.get_self(), mode);
}

}  // namespace dunlin::rma
