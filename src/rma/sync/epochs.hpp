// The synchronization calls of a window.
#pragma once

#include "rma/completion.hpp"
#include "rma/sync/epoch_state.hpp"
#include "rma/sync/store_order.hpp"
#include "rma/tuning.hpp"

namespace dunlin::rma {

// ---- active_target.cpp ----

void fence(WindowState& window, int assertion);

void post_epoch(WindowState& window, const Group& origins, int assertion);
void start_epoch(WindowState& window, const Group& targets, int assertion);
void complete_epoch(WindowState& window);
void wait_epoch(WindowState& window);
bool test_epoch(WindowState& window);

// ---- passive_target.cpp ----

enum class LockType { shared, exclusive };

void lock(WindowState& window, LockType type, Rank rank, int assertion);
void unlock(WindowState& window, Rank rank);
void lock_all(WindowState& window, int assertion);
void unlock_all(WindowState& window);

void flush(WindowState& window, Rank rank, CompletionLevel level);
void flush_all(WindowState& window, CompletionLevel level);
void sync(WindowState& window);

// A program may spin on synchronization calls that never block, so they poll periodically, and then
// yield the CPU if the node is oversubscribed.
inline constinit thread_local std::uint32_t sync_calls_until_poll = 0;

inline void order_loads_and_stores(const WindowState& window) {
  if (window.has_direct_access) [[unlikely]] {
    return StoreOrder::fence();
  }
  StoreOrder::flush();
}

inline void end_synchronization(WindowState& window) {
  order_loads_and_stores(window);
  if (sync_calls_until_poll-- > 0) return;
  sync_calls_until_poll = tuning::sync_calls_per_poll;
  poll_once(window.vci);
}

// Performs a flush inline if no operation is pending. Returns false otherwise.
[[gnu::always_inline]] inline bool try_flush_fast(const WindowState& window, Rank rank) {
  const Target* target = window.find_target(rank);
  if (!target || !target->is_passive() ||
      target->has_pending_operations.load(std::memory_order_acquire) || sync_calls_until_poll == 0)
      [[unlikely]] {
    return false;
  }
  --sync_calls_until_poll;
  order_loads_and_stores(window);
  return true;
}

}  // namespace dunlin::rma
