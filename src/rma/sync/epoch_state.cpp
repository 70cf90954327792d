#include "rma/sync/epoch_state.hpp"

#include "rma/completion.hpp"
#include "rma/sync/lock_protocol.hpp"
#include "rma/sync/store_order.hpp"

namespace dunlin::rma {
namespace {

// Returns the call that closes the open access epoch, or null. A fence epoch opens on first use.
const char* get_closing_call(const Epochs& epochs) {
  if (epochs.is_started) return "MPI_Win_complete";
  if (epochs.lock_all_state != EpochState::none) return "MPI_Win_unlock_all";
  if (epochs.lock_count) return "MPI_Win_unlock";
  return epochs.open_targets.empty() ? nullptr : "MPI_Win_fence";
}

}  // namespace

void check_assertion(int assertion, int allowed, const char* names) {
  if (assertion & ~allowed) fail(ErrorClass::assertion, "assert may contain only {}", names);
}

void check_no_access_epoch(const Epochs& epochs) {
  if (const char* closing_call = get_closing_call(epochs)) {
    fail(ErrorClass::rma_sync, "an access epoch is still open; end it with {} first", closing_call);
  }
}

void check_no_exposure_epoch(const Epochs& epochs) {
  if (epochs.is_posted) {
    fail(ErrorClass::rma_sync, "an exposure epoch is still open; end it with MPI_Win_wait first");
  }
}

void check_no_epoch(WindowState& window) {
  const std::scoped_lock guard(window.vci);
  check_no_access_epoch(window.epochs);
  check_no_exposure_epoch(window.epochs);
}

void begin_access_epoch(Epochs& epochs) {
  check_no_access_epoch(epochs);
  epochs.is_fenced = false;
}

void open_on_first_use(Target& target) {
  Epochs& epochs = target.window.epochs;
  std::unique_lock guard(target.window.vci);
  if (target.epoch_state.load(std::memory_order_relaxed) != EpochState::none) {
    guard.unlock();  // another thread is acquiring the lock
    return wait_for_target(target, [&] {
      return target.epoch_state.load(std::memory_order_relaxed) != EpochState::acquiring;
    });
  }
  if (epochs.is_started) {
    fail(ErrorClass::rma_sync, "rank {} is not in the group of MPI_Win_start", target.rank);
  }
  if (epochs.lock_count) {
    fail(ErrorClass::rma_sync, "this rank has not locked rank {}", target.rank);
  }
  const EpochState lock_all_state = epochs.lock_all_state;
  if (lock_all_state == EpochState::none && !epochs.is_fenced) {
    fail(ErrorClass::rma_sync,
         "no access epoch is open; call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or "
         "MPI_Win_lock_all first");
  }
  epochs.open_targets.push_back(&target);
  if (lock_all_state != EpochState::shared) {
    return set_epoch_state(
        target, lock_all_state == EpochState::none ? EpochState::active : lock_all_state);
  }
  set_epoch_state(target, EpochState::acquiring);
  guard.unlock();
  acquire_lock(target, LockMode::shared_lock_all);
  set_epoch_state(target, EpochState::shared);
}

void close_target_epoch(Target& target) {
  const EpochState epoch_state = target.epoch_state.load(std::memory_order_relaxed);
  set_epoch_state(target, EpochState::none);
  if (epoch_state < EpochState::shared) return;
  const LockMode mode =
      epoch_state == EpochState::exclusive ? LockMode::exclusive : LockMode::shared;
  release_lock(target, mode);
}

void close_open_targets(WindowState& window) {
  flush_targets(window, CompletionLevel::target);
  StoreOrder::fence();
  for (Target* target : window.epochs.open_targets) close_target_epoch(*target);
  const std::scoped_lock guard(window.vci);
  window.epochs.open_targets.clear();
  window.epochs.lock_all_state = EpochState::none;
}

}  // namespace dunlin::rma
