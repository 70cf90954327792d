#pragma once

#include <sched.h>

#include <atomic>
#include <optional>

#include "os/clock.hpp"

namespace dunlin {

// Keeps a progress thread from competing with threads that compute. The thread starts on its rank's
// CPUs, which may include an idle core or hardware thread. If its yields show that they are busy,
// it moves to the host's spare CPUs. If those are busy too, it is contended for a while.
class CpuContention {
 public:
  // Any thread may call it.
  bool is_contended(os::Nanoseconds now) const {
    return now < contended_until_.load(std::memory_order_relaxed);
  }

  // Does nothing while contended, since each yield would then lose a time slice. Returns the time
  // that it lost to a thread that computes.
  os::Nanoseconds yield_cpu();
  // Call it when the thread has finished its work.
  void end_activation();

 private:
  void leave_cpu(os::Nanoseconds now);

  std::atomic<os::Nanoseconds> contended_until_ = 0;
  int slow_yield_count_ = 0;            // in consecutive activations
  bool has_slow_yield_ = false;         // in this one
  std::optional<cpu_set_t> rank_cpus_;  // set while it is on the spare CPUs
};

}  // namespace dunlin
