#pragma once

#include <atomic>
#include <cstdint>

#include "os/clock.hpp"

namespace dunlin::os {

// An event count on a futex, usable across processes. All zero is a valid state. A waiter calls
// `prepare_wait`, rechecks its condition, and then calls `commit_wait`.
//
// Without waiters, `notify_waiters` is one load. It has no fence, which would halve the message
// rate, so a notifier whose update is still in its store buffer can miss a new waiter. Waiters
// therefore recheck shortly after `prepare_wait`, and always wait with a timeout.
class EventCount {
 public:
  void notify_waiters() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const std::uint32_t word = word_.load(std::memory_order_relaxed);
    if (word & waiters_bit) [[unlikely]] {
      wake_waiters(word);
    }
  }

  // Returns the key for `commit_wait` and `is_notified_since`.
  std::uint32_t prepare_wait() { return word_.fetch_or(waiters_bit) | waiters_bit; }
  bool has_waiters() const { return (word_.load(std::memory_order_relaxed) & waiters_bit) != 0; }
  bool is_notified_since(std::uint32_t wait_key) const {
    return word_.load(std::memory_order_acquire) != wait_key;
  }
  void commit_wait(std::uint32_t wait_key, Nanoseconds timeout);

 private:
  static constexpr std::uint32_t waiters_bit = 1;  // the higher bits count notifications

  [[gnu::cold]] void wake_waiters(std::uint32_t word);

  std::atomic<std::uint32_t> word_ = 0;
};

}  // namespace dunlin::os
