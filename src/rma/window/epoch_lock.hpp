// The lock of MPI_Win_lock. It is in the target's shared memory, where local peers acquire it
// without involving the target. The target acquires it on behalf of ranks on other nodes.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/types.hpp"
#include "os/clock.hpp"
#include "rma/tuning.hpp"

namespace dunlin::rma {

enum class LockMode : std::uint8_t {
  shared,
  exclusive,
  // Shared, for MPI_Win_lock_all, which acquires its locks in the order of first use. Queueing
  // behind exclusive requests could then deadlock, so it yields to them only until a timeout.
  shared_lock_all,
};

// All zero is the unlocked state. Any local rank may write any field.
class EpochLock {
 public:
  // Returns true if there are waiters, which the caller must wake.
  bool release(LockMode mode) {
    mode == LockMode::exclusive ? state_.store(0) : void(state_.fetch_sub(1));
    return waiter_count_.load() != 0;
  }

 private:
  friend class LockRequest;
  static constexpr std::uint32_t exclusive_bit = 1U << 31;

  bool try_lock(LockMode mode) {
    const bool is_exclusive = mode == LockMode::exclusive;
    const std::uint32_t increment = is_exclusive ? exclusive_bit : 1;
    std::uint32_t observed = state_.load();
    while (is_exclusive ? observed == 0 : observed < exclusive_bit) {
      if (state_.compare_exchange_weak(observed, observed + increment)) return true;
    }
    return false;
  }

  // The number of shared holders, or `exclusive_bit`.
  std::atomic<std::uint32_t> state_;
  std::atomic<std::uint32_t> waiter_count_;
  std::atomic<std::uint32_t> next_ticket_;
  std::atomic<std::uint32_t> serving_ticket_;
};

// One rank's request for the lock. An uncontended lock costs one compare-and-swap. Waiting requests
// are granted in FIFO order, so that a rank that locks in a loop starves no other.
class LockRequest {
 public:
  LockRequest(EpochLock& lock, LockMode mode) : lock_(lock), mode_(mode) {}

  // Call it until it returns true.
  bool try_acquire() {
    if (!is_queued_) {
      if (lock_.waiter_count_.load(std::memory_order_relaxed) == 0 && lock_.try_lock(mode_)) {
        return true;
      }
      is_queued_ = true;
      lock_.waiter_count_.fetch_add(1);
      if (mode_ == LockMode::shared_lock_all) {
        bypass_deadline_ = os::get_monotonic_time() + tuning::lock_all_timeout;
      } else {
        ticket_ = lock_.next_ticket_.fetch_add(1);
      }
    }
    if (!is_first_in_queue() || !lock_.try_lock(mode_)) return false;
    if (ticket_) lock_.serving_ticket_.store(*ticket_ + 1);
    lock_.waiter_count_.fetch_sub(1);
    return true;
  }

  // After success: whether the next waiter may share the lock, and must be woken.
  bool should_wake_next() const {
    return ticket_ && mode_ != LockMode::exclusive && lock_.waiter_count_.load() != 0;
  }

 private:
  bool is_first_in_queue() const {
    const std::uint32_t serving_ticket = lock_.serving_ticket_.load();
    if (ticket_) return serving_ticket == *ticket_;
    return serving_ticket == lock_.next_ticket_.load() ||
           os::get_monotonic_time() > bypass_deadline_;
  }

  EpochLock& lock_;
  LockMode mode_;
  bool is_queued_ = false;
  std::optional<std::uint32_t> ticket_;
  os::Nanoseconds bypass_deadline_ = 0;
};

}  // namespace dunlin::rma
