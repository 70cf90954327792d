#include "engine/progress/wait.hpp"

#include <sched.h>

#include <algorithm>

#include "base/counters.hpp"
#include "base/error.hpp"
#include "boot/job.hpp"
#include "engine/progress/tuning.hpp"
#include "engine/runtime.hpp"
#include "os/affinity.hpp"

namespace dunlin {
namespace {

namespace tuning = progress_tuning;

Counter sleeps("sleeps", "Times that a waiting thread went to sleep");

// A yield to a CPU-bound process loses a whole time slice, whereas a woken thread preempts it at
// once. So after two slow yields in a short time, a thread sleeps instead of yielding for a while.
// Oversubscribed ranks do not use this policy, since they yield to each other.
class YieldPolicy {
 public:
  bool should_yield(os::Nanoseconds now) const { return now >= disabled_until_; }

  void yield_cpu(os::Nanoseconds now) {
    sched_yield();
    const os::Nanoseconds yield_latency = os::get_monotonic_time() - now;
    if (yield_latency < tuning::slow_yield_latency) return;
    if (now - last_slow_yield_time_ < 4 * yield_latency) {
      disabled_until_ = now + tuning::yield_suspension;
    }
    last_slow_yield_time_ = now + yield_latency;
  }

 private:
  os::Nanoseconds last_slow_yield_time_ = 0;
  os::Nanoseconds disabled_until_ = 0;
};

constinit thread_local YieldPolicy yield_policy;

// A wakeup is cheap compared with the CPU time that a waiting rank takes from others, but a wait
// among many ranks is often long only because each must be scheduled. Network packets cause no
// wakeup.
os::Nanoseconds get_oversubscribed_yield_duration(Runtime& runtime) {
  const int rank_count = runtime.uses_network()
                             ? tuning::max_counted_rank_count
                             : runtime.get_local_self().get_segment().get_rank_count();
  return std::min(rank_count, tuning::max_counted_rank_count) * tuning::yield_duration_per_rank;
}

// A communication step of oversubscribed ranks takes as long as the most loaded core needs to run
// all of its ranks, and the kernel is slow to balance threads that keep yielding.
void rebalance_cpu_affinity(Runtime& runtime) {
  if (const boot::Placement& placement = runtime.get_placement();
      placement.host_count == 1 && placement.node_count > 1) {
    return os::migrate_to_balanced_cpu(placement.rank,
                                       placement.size);  // its nodes share the cores
  }
  const shm::LocalPeer& self = runtime.get_local_self();
  const shm::SharedSegment& segment = self.get_segment();
  const int rank_count = segment.get_rank_count();
  const shm::RankControlBlock& distant_rank =
      segment.get_control_block(2 * self.get_local_index() < rank_count ? rank_count - 1 : 0);
  const bool is_unbound = distant_rank.pid.load(std::memory_order_acquire) != 0 &&
                          CPU_EQUAL(&distant_rank.cpus, &self.get_control_block().cpus);
  if (!is_unbound) return;
  int idle_cpu_count = CPU_COUNT(&distant_rank.cpus);
  for (int rank = 0; rank < rank_count && idle_cpu_count >= 0; ++rank) {
    if (!segment.get_control_block(rank).wakeup_event.has_waiters()) --idle_cpu_count;
  }
  idle_cpu_count >= 0 ? os::migrate_to_idle_cpu()
                      : os::migrate_to_balanced_cpu(self.get_local_index(), rank_count);
}

// When oversubscribed, an idle thread yields at once. Periodically it checks whether another thread
// ran. If none did, it spins until the next check, unless it polls the network: that is a system
// call, which would make the spin too long.
class OversubscribedWaitPolicy {
 public:
  bool is_uncontended() const { return is_uncontended_; }

  void yield_cpu(Runtime& runtime) {
    const std::uint32_t check_interval = runtime.uses_network()
                                             ? tuning::network_yields_per_contention_check
                                             : tuning::yields_per_contention_check;
    if (++yield_count_ % check_interval == 0) {
      is_uncontended_ = !runtime.uses_network() && !os::yield_and_detect_switch();
      if (!is_uncontended_) rebalance_cpu_affinity(runtime);
    } else if (!is_uncontended_) {
      sched_yield();
    }
  }

 private:
  std::uint32_t yield_count_ = 0;
  bool is_uncontended_ = false;
};

constinit thread_local OversubscribedWaitPolicy oversubscribed_policy;

void notify_observer(const WaitTarget& target, os::Nanoseconds idle_since) {
  if (is_progress_thread) return;
  if (const auto observer = Waiter::observer.load(std::memory_order_acquire)) {
    observer(target, idle_since);
  }
}

}  // namespace

void throw_if_failed(Vci& vci, const WaitTarget& target) {
  const FailureState& failure_state = vci.get_runtime().get_failure_state();
  if (!failure_state.has_failures()) return;
  if (std::optional<Error> error = failure_state.find_progress_error()) {
    throw Error(std::move(*error));
  }
  const Proc peer = target.match_key ? target.match_key->peer : target.peer;
  if (const std::optional<Error> error = failure_state.find_process_failure(peer)) {
    fail(error->error_class, "waiting for process {} in context {}: {}", to_index(peer),
         target.match_key ? target.match_key->context : target.context, error->message);
  }
}

void Waiter::back_off() {
  Runtime& runtime = vci_.get_runtime();
  if (max_spin_count_ == 0) {
    max_spin_count_ = runtime.is_oversubscribed() ? 1 : tuning::spins_per_backoff;
    if (spin_count_ < max_spin_count_) return;
  }
  if (oversubscribed_policy.is_uncontended() &&
      spin_count_ < tuning::uncontended_spins_per_backoff) {
    return;
  }
  throw_if_failed(vci_, target_);
  static constinit thread_local std::uint32_t backoff_count = 0;
  if (++backoff_count % 256 == 0) notify_observer(target_, 0);
  spin_count_ = 0;
  if (runtime.progress_other_vcis(&vci_)) return reset();
  const os::Nanoseconds now = os::get_monotonic_time();
  if (idle_since_ == 0) idle_since_ = now;
  const os::Nanoseconds idle_duration = now - idle_since_;
  if (idle_duration >= (runtime.is_oversubscribed() ? get_oversubscribed_yield_duration(runtime)
                                                    : tuning::yield_duration)) {
    return sleep_until_notified(idle_duration);
  }
  if (runtime.is_oversubscribed()) return oversubscribed_policy.yield_cpu(runtime);
  const bool should_yield = yield_policy.should_yield(now);
  if (idle_duration < (should_yield ? tuning::spin_duration : tuning::spin_duration_before_sleep)) {
    os::cpu_relax();
  } else if (should_yield) {
    yield_policy.yield_cpu(now);
  } else {
    sleep_until_notified(idle_duration);
  }
}

void Waiter::sleep_until_notified(os::Nanoseconds idle_duration) {
  Runtime& runtime = vci_.get_runtime();
  os::EventCount& event = runtime.get_local_self().get_control_block().wakeup_event;
  if (wait_key_ == 0) {
    // The caller checks its condition once more before the next call sleeps.
    wait_key_ = event.prepare_wait();
    if (yield_policy.should_yield(os::get_monotonic_time())) sched_yield();
    return;
  }
  if (!event.is_notified_since(wait_key_)) {
    const bool needs_polling = runtime.uses_network() || runtime.has_unfinished_work();
    sleeps.add();
    notify_observer(target_, idle_since_);
    const os::Nanoseconds min_sleep_interval =
        runtime.is_oversubscribed() ? tuning::min_oversubscribed_sleep_interval : 0;
    event.commit_wait(wait_key_, needs_polling
                                     ? std::min(idle_duration / 64, tuning::max_poll_interval)
                                     : std::clamp(idle_duration / 4, min_sleep_interval,
                                                  tuning::max_sleep_interval));
  }
  if (event.is_notified_since(wait_key_)) reset();
}

void poll_once(Vci& vci, const WaitTarget& target) {
  static constinit thread_local std::uint32_t idle_poll_count = 0;
  static constinit thread_local std::uint32_t next_observed_poll = 1;
  if (vci.progress()) return;
  Runtime& runtime = vci.get_runtime();
  if (++idle_poll_count == next_observed_poll) {
    const PollObserver observer = poll_observer.load(std::memory_order_acquire);
    next_observed_poll += observer ? observer(target) : 1;
  }
  if (idle_poll_count % 8 == 0 && runtime.progress_other_vcis(&vci)) {
    return;
  }
  if (runtime.is_oversubscribed()) return oversubscribed_policy.yield_cpu(runtime);
  if (idle_poll_count % 4096 == 0) sched_yield();
}

}  // namespace dunlin
