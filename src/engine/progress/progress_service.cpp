#include "engine/progress/progress_service.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>

#include "boot/job.hpp"
#include "engine/progress/tuning.hpp"
#include "engine/runtime.hpp"
#include "os/clock.hpp"
#include "os/event_count.hpp"
#include "os/membarrier.hpp"
#include "os/signal_blocked_thread.hpp"

namespace dunlin {
namespace {

namespace tuning = progress_tuning;

// The progress thread polls a network that is in use. Each poll takes tens of
// microseconds from the application's core, and is wasted while the application itself polls
// continuously. The interval then grows with the time for which the application has been polling.
class PollBackoff {
 public:
  explicit PollBackoff(Runtime& runtime)
      : runtime_(runtime), min_interval_(compute_min_interval(runtime)) {}

  os::Nanoseconds compute_next_interval() {
    const os::Nanoseconds now = os::get_monotonic_time();
    const std::uint32_t poll_count = runtime_.get_vci(0).get_poll_count();
    if (poll_count - last_poll_count_ <
        (now - last_poll_time_) / tuning::continuous_poll_interval) {
      busy_since_ = now;
    }
    if (poll_count != last_poll_count_) last_activity_time_ = now;
    last_poll_count_ = poll_count;
    last_poll_time_ = now;
    return std::max(min_interval_, std::min((now - busy_since_) / tuning::network_backoff_divisor,
                                            tuning::max_network_backoff));
  }

  void record_activity() { last_activity_time_ = os::get_monotonic_time(); }
  // As of the last `compute_next_interval`.
  bool is_idle() const {
    return last_poll_time_ - last_activity_time_ > tuning::network_idle_duration;
  }

 private:
  // Keeps the total poll rate per core constant when ranks share cores.
  static os::Nanoseconds compute_min_interval(const Runtime& runtime) {
    const boot::Placement& placement = runtime.get_placement();
    const auto rank_count =
        placement.host_count == 1 ? placement.size : std::ssize(placement.local_ranks);
    const auto ranks_per_core =
        runtime.is_oversubscribed() ? rank_count / std::max(1, CPU_COUNT(&placement.cpus)) : 1;
    return std::clamp<os::Nanoseconds>(ranks_per_core, 1, tuning::max_counted_rank_count) *
           tuning::network_poll_interval;
  }

  Runtime& runtime_;
  const os::Nanoseconds min_interval_;
  std::uint32_t last_poll_count_ = 0;
  os::Nanoseconds last_poll_time_ = os::get_monotonic_time();
  os::Nanoseconds busy_since_ = last_poll_time_;
  os::Nanoseconds last_activity_time_ = last_poll_time_;
};

}  // namespace

void ProgressService::start_thread() {
  const std::scoped_lock lock(thread_mutex_);
  if (thread_.joinable()) return;
  os::register_for_membarriers();
  thread_ = os::start_signal_blocked_thread([this] {
    is_progress_thread = true;
    pthread_setname_np(pthread_self(), "dunlin-progress");
    try {
      run_progress_loop();
    } catch (const Error& error) {
      runtime_.get_failure_state().record_progress_error("in the progress thread", error);
    }
  });
}

void ProgressService::stop_thread() {
  const std::scoped_lock lock(thread_mutex_);
  if (!thread_.joinable()) return;
  is_stopping_.store(true);
  wake_thread();
  thread_.join();
  network_relay_.stop_thread();
  is_stopping_.store(false);
}

void ProgressService::wake_thread() const { get_wakeup_event().notify_waiters(); }

bool ProgressService::try_prepare_sleep() {
  has_network_waiter_.store(true);
  return try_arm_relay();
}

bool ProgressService::try_arm_relay() {
  return !runtime_.test_open_vcis([&](Vci& vci) { return !vci.try_prepare_sleep(network_relay_); });
}

// A wakeup counts as progress for a waiting thread of the program, so pings and the packets of
// deadlock detection would keep restarting that detection.
void ProgressService::handle_network_event() {
  if (has_network_waiter_.exchange(false)) runtime_.wake_waiters();
  if (!is_parked_.exchange(false)) return;
  has_network_event_.store(true);
  wake_thread();
}

os::EventCount& ProgressService::get_wakeup_event() const {
  return runtime_.get_local_self().get_control_block().progress_thread_event;
}

bool ProgressService::progress_idle_vcis() {
  is_busy_.store(true, std::memory_order_relaxed);
  const bool made_progress = runtime_.progress_other_vcis(nullptr);
  is_busy_.store(false, std::memory_order_release);
  return made_progress;
}

void ProgressService::run_progress_loop() {
  os::EventCount& event = get_wakeup_event();
  PollBackoff backoff(runtime_);
  os::Nanoseconds last_progress_time = 0;
  os::Nanoseconds last_wakeup_time = 0;
  const auto was_woken_recently = [&] {
    return os::get_monotonic_time() - last_wakeup_time < tuning::short_sleep_duration;
  };
  for (std::uint32_t wait_key = event.prepare_wait();
       !is_stopping_.load(std::memory_order_acquire);) {
    const bool is_referenced = reference_count_.load(std::memory_order_relaxed) > 0;
    if ((is_referenced || was_woken_recently()) && progress_idle_vcis()) {
      last_progress_time = last_wakeup_time = os::get_monotonic_time();
      backoff.record_activity();
    } else if (os::get_monotonic_time() - last_progress_time < tuning::busy_poll_duration) {
      sched_yield();
    } else if (event.is_notified_since(wait_key)) {
      if (!has_network_event_.exchange(false)) last_wakeup_time = os::get_monotonic_time();
      backoff.record_activity();
      wait_key = event.prepare_wait();
    } else if (was_woken_recently()) {
      event.commit_wait(wait_key, tuning::short_sleep_interval);
    } else if (!is_referenced) {
      event.commit_wait(wait_key, tuning::idle_sleep_interval);
    } else if (!runtime_.uses_network()) {
      event.commit_wait(wait_key, tuning::periodic_progress_interval);
    } else {
      const os::Nanoseconds interval = backoff.compute_next_interval();
      // Any reference but the network's is that of a hook, which may need a poll at any time.
      is_parked_.store(backoff.is_idle() && reference_count_.load() == 1);
      const bool is_parked = is_parked_.load() && try_arm_relay();
      if (!is_parked && is_parked_.load()) backoff.record_activity();
      event.commit_wait(wait_key, is_parked ? tuning::periodic_progress_interval : interval);
      is_parked_.store(false);
    }
  }
}

ProgressThreadRef::ProgressThreadRef(ProgressService& service) : service_(service) {
  service.start_thread();
  const bool is_first = service.reference_count_.fetch_add(1) == 0;
  if ((is_first || service.is_parked_.load()) && service.runtime_.uses_network()) {
    service.wake_thread();
  }
}

ProgressThreadRef::~ProgressThreadRef() {
  service_.reference_count_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace dunlin
