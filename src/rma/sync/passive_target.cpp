// Passive-target synchronization: locks and flushes.
#include "rma/sync/epochs.hpp"

#include "rma/sync/lock_protocol.hpp"

namespace dunlin::rma {
namespace {

// The epoch of a lock or unlock that has failed ends without a release.
void abandon_epoch(WindowState& window, Target& target) {
  const std::scoped_lock guard(window.vci);
  set_epoch_state(target, EpochState::none);
  --window.epochs.lock_count;
}

}  // namespace

void lock(WindowState& window, LockType type, Rank rank, int assertion) {
  check_assertion(assertion, no_check, "MPI_MODE_NOCHECK");
  if (rank == proc_null) return;
  Target& target = window.get_target(rank);
  {
    const std::scoped_lock guard(window.vci);
    if (window.epochs.lock_count == 0) begin_access_epoch(window.epochs);
    if (target.epoch_state.load(std::memory_order_relaxed) != EpochState::none) {
      fail(ErrorClass::rma_sync, "this rank has already locked rank {}", rank);
    }
    set_epoch_state(target, EpochState::acquiring);
    ++window.epochs.lock_count;
  }
  if (assertion & no_check) return set_epoch_state(target, EpochState::no_check);
  const bool exclusive = type == LockType::exclusive;
  try {
    acquire_lock(target, exclusive ? LockMode::exclusive : LockMode::shared);
  } catch (const Error&) {
    abandon_epoch(window, target);
    throw;
  }
  set_epoch_state(target, exclusive ? EpochState::exclusive : EpochState::shared);
}

void unlock(WindowState& window, Rank rank) {
  if (rank == proc_null) return;
  Target& target = window.get_target(rank);
  if (!target.is_passive() || window.epochs.lock_all_state != EpochState::none) {
    fail(ErrorClass::rma_sync, "no MPI_Win_lock has locked rank {}", rank);
  }
  try {
    if (target.has_pending_operations.load(std::memory_order_acquire)) {
      flush_target(target, CompletionLevel::target);
    }
    close_target_epoch(target);
  } catch (const Error&) {
    if (window.has_member_failed()) abandon_epoch(window, target);
    throw;
  }
  end_synchronization(window);
  const std::scoped_lock guard(window.vci);
  --window.epochs.lock_count;
  check_range_errors(window);
}

// Only memory that the program may load and store has to be locked before the call returns.
void lock_all(WindowState& window, int assertion) {
  check_assertion(assertion, no_check, "MPI_MODE_NOCHECK");
  {
    const std::scoped_lock guard(window.vci);
    begin_access_epoch(window.epochs);
    window.epochs.lock_all_state = assertion & no_check ? EpochState::no_check : EpochState::shared;
  }
  if (!window.has_direct_access || (assertion & no_check)) {
    return open_on_first_use(window.get_self());
  }
  for (const Rank rank : window.local_ranks) open_on_first_use(window.get_target(rank));
}

void unlock_all(WindowState& window) {
  if (window.epochs.lock_all_state == EpochState::none) {
    fail(ErrorClass::rma_sync, "no MPI_Win_lock_all has locked the window");
  }
  close_open_targets(window);
  end_synchronization(window);
  check_range_errors(window);
}

[[gnu::flatten]] void flush(WindowState& window, Rank rank, CompletionLevel level) {
  if (rank == proc_null) return;
  Target& target = window.get_target(rank);
  if (!target.is_passive() && window.epochs.lock_all_state == EpochState::none) {
    fail(ErrorClass::rma_sync, "a flush needs a lock, and this rank has not locked rank {}", rank);
  }
  flush_target(target, level);
  end_synchronization(window);
  check_range_errors(window);
}

void flush_all(WindowState& window, CompletionLevel level) {
  std::unique_lock guard(window.vci);
  if (window.epochs.lock_all_state == EpochState::none && !window.epochs.lock_count) {
    fail(ErrorClass::rma_sync, "a flush needs a lock, and this rank holds none");
  }
  const bool is_flushed = window.pending_targets.empty();
  guard.unlock();
  if (!is_flushed) {
    flush_targets(window, level);
    check_range_errors(window);
  }
  end_synchronization(window);
}

// The caller is often waiting for another rank's operation, so this polls.
void sync(WindowState& window) {
  poll_once(window.vci);
  StoreOrder::fence();
}

}  // namespace dunlin::rma
