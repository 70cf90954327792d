#pragma once

#include <atomic>

#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// Excludes all other accumulates on the memory of `target`, a local peer, while it exists. The
// first one also ends the use of CPU atomics there: see path/shm_accumulate.hpp. Hold the VCI lock.
class AccumulateLock {
 public:
  explicit AccumulateLock(Target& target)
      : AccumulateLock(target.shared_state->accumulate_lock, target.window) {
    // After a delegating constructor, an exception runs the destructor.
    if (target.shared_state->accumulate_mode.load(std::memory_order_relaxed) !=
        AccumulateMode::locked) {
      disable_cpu_atomics(target);
    }
  }
  AccumulateLock(const AccumulateLock&) = delete;
  AccumulateLock& operator=(const AccumulateLock&) = delete;
  ~AccumulateLock() { word_.store(0, std::memory_order_release); }

 private:
  AccumulateLock(std::atomic<Rank>& word, WindowState& window) : word_(word) {
    const Rank own_value = window.get_self().rank + 1;
    for (Rank observed = 0;
         !word_.compare_exchange_strong(observed, own_value, std::memory_order_acquire);
         observed = 0) {
      spin_until(
          window.vci, [&] { return word_.load(std::memory_order_relaxed) != observed; },
          window.make_wait_target(observed - 1));
    }
  }

  [[gnu::cold]] static void disable_cpu_atomics(Target& target);

  std::atomic<Rank>& word_;
};

}  // namespace dunlin::rma
