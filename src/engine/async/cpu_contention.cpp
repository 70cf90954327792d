#include "engine/async/cpu_contention.hpp"

#include <utility>

#include "base/path_decisions.hpp"
#include "boot/job.hpp"
#include "engine/async/tuning.hpp"

namespace dunlin {

os::Nanoseconds CpuContention::yield_cpu() {
  const os::Nanoseconds start_time = os::get_monotonic_time();
  if (is_contended(start_time)) return 0;
  sched_yield();
  const os::Nanoseconds now = os::get_monotonic_time();
  if (now - start_time < (rank_cpus_ ? async_tuning::contended_spare_yield_latency
                                     : async_tuning::contended_yield_latency)) {
    return 0;
  }
  has_slow_yield_ = true;
  if (++slow_yield_count_ == async_tuning::max_slow_yield_count) leave_cpu(now);
  return os::get_monotonic_time() - start_time;
}

void CpuContention::end_activation() {
  if (!std::exchange(has_slow_yield_, false)) slow_yield_count_ = 0;
}

void CpuContention::leave_cpu(os::Nanoseconds now) {
  slow_yield_count_ = 0;
  if (rank_cpus_) {
    sched_setaffinity(0, sizeof *rank_cpus_, &*rank_cpus_);
    rank_cpus_.reset();
  } else {
    const cpu_set_t spare_cpus = boot::get_job().find_spare_cpus();
    cpu_set_t rank_cpus;
    if (CPU_COUNT(&spare_cpus) > 0 && sched_getaffinity(0, sizeof rank_cpus, &rank_cpus) == 0 &&
        sched_setaffinity(0, sizeof spare_cpus, &spare_cpus) == 0) {
      rank_cpus_ = rank_cpus;
      return record_path_decision("asynchronous progress", "on spare CPUs",
                                  "the rank's own are busy");
    }
  }
  contended_until_.store(now + async_tuning::contention_duration, std::memory_order_relaxed);
  record_path_decision("asynchronous progress", "only during long computations", "no CPU is idle");
}

}  // namespace dunlin
