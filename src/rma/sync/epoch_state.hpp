// The epoch state that active-target and passive-target synchronization share.
#pragma once

#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// The bits of an assertion.
constexpr int no_check = 1;
constexpr int no_store = 2;
constexpr int no_put = 4;
constexpr int no_precede = 8;
constexpr int no_succeed = 16;

// `names` lists the bits of `allowed` for the error message.
void check_assertion(int assertion, int allowed, const char* names);

// These throw if such an epoch is open.
void check_no_access_epoch(const Epochs& epochs);
void check_no_exposure_epoch(const Epochs& epochs);
void check_no_epoch(WindowState& window);

// For any kind of access epoch except a fence's. It ends an unused fence epoch.
void begin_access_epoch(Epochs& epochs);

inline void set_epoch_state(Target& target, EpochState state) {
  target.epoch_state.store(state, std::memory_order_release);
}

// Fences and MPI_Win_lock_all open a target at its first access. Throws outside of those epochs.
void open_on_first_use(Target& target);
// Releases the lock on `target`, if any. All operations on it must be complete.
void close_target_epoch(Target& target);
// Ends the epoch of a fence or of MPI_Win_lock_all.
void close_open_targets(WindowState& window);

}  // namespace dunlin::rma
