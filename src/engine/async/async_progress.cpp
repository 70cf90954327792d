#include "engine/async/async_progress.hpp"

#include <algorithm>
#include <mutex>

#include "base/config.hpp"
#include "base/counters.hpp"
#include "engine/async/tuning.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

constexpr std::memory_order relaxed = std::memory_order_relaxed;

static_assert(std::tuple_size_v<decltype(Request::is_watched)> == shm::vci_count);

Counter async_wakeups("async_wakeups", "Times that the asynchronous progress thread was woken");

// Time in which the program polled does not count.
void record_compute_time(Vci& vci, os::Nanoseconds now) {
  WatchList& list = vci.get_watch_list();
  if (list.is_compute_interval_open.load(relaxed) &&
      list.return_poll_count.load(relaxed) == vci.get_poll_count()) {
    const os::Nanoseconds compute_time = now - list.return_time.load(relaxed);
    list.max_compute_time.store(std::max(compute_time, list.max_compute_time.load(relaxed)),
                                relaxed);
  }
}

}  // namespace

void AsyncProgress::watch_request(Request& request) {
  Vci& vci = *request.vci;
  WatchList& list = vci.get_watch_list();
  const bool is_complete = request.is_complete();
  if ((is_complete && !list.is_last_request_active()) || !get_config().is_async_progress_enabled ||
      !thread_.try_start_thread()) {
    return;
  }
  const std::scoped_lock lock(vci);
  if (!is_complete) list.add_request(request);
  schedule_thread(vci);
}

void AsyncProgress::schedule_thread(Vci& vci) {
  using namespace async_tuning;
  WatchList& list = vci.get_watch_list();
  const int untimed_count = list.untimed_start_count.load(relaxed);
  if (untimed_count > 1 && thread_.is_armed()) {
    return list.untimed_start_count.store(untimed_count - 1, relaxed);
  }
  const os::Nanoseconds now = os::get_monotonic_time();
  const bool is_dense = now - list.return_time.load(relaxed) <
                        max_untimed_start_interval * (untimed_count ? starts_per_clock_read : 1);
  record_compute_time(vci, now);
  list.return_time.store(now, relaxed);
  list.return_poll_count.store(vci.get_poll_count(), relaxed);
  list.is_compute_interval_open.store(true, relaxed);

  const os::Nanoseconds credit = credit_.load(relaxed);
  const bool expects_overlap = credit >= wakeup_cost && !contention_.is_contended(now);
  list.untimed_start_count.store(is_dense && !expects_overlap ? starts_per_clock_read : 0, relaxed);
  if (!expects_overlap) {
    thread_.renew_timer(now, long_delay);
  } else if (thread_.arm_timer(now, short_delay)) {
    credit_.store(credit - wakeup_cost, relaxed);
  }
  runtime_.wake_waiters();  // the progress thread, or a waiting thread that polls this VCI
}

// Returns the time, if `end_wait` needs it.
os::Nanoseconds AsyncProgress::begin_wait(Vci& vci) {
  WatchList& list = vci.get_watch_list();
  list.is_awaited.store(true, relaxed);
  const bool is_measured = measures_exposed_time_.load(relaxed);
  if (!list.is_compute_interval_open.load(relaxed) && !is_measured) return 0;
  const os::Nanoseconds now = os::get_monotonic_time();
  record_compute_time(vci, now);
  list.is_compute_interval_open.store(false, relaxed);
  thread_.disarm_timer(now);
  if (list.max_compute_time.load(relaxed) > async_tuning::wakeup_cost || is_measured) return now;
  list.max_compute_time.store(0, relaxed);
  return 0;
}

void AsyncProgress::end_wait(Vci& vci, os::Nanoseconds start_time) {
  WatchList& list = vci.get_watch_list();
  if (start_time != 0) {
    const os::Nanoseconds duration = os::get_monotonic_time() - start_time;
    exposed_time_.fetch_add(duration, relaxed);
    add_credit(std::min(duration, list.max_compute_time.exchange(0, relaxed)));
  }
  const std::scoped_lock lock(vci);
  list.is_awaited.store(false, relaxed);
  // All VCIs share the timer, which this wait may have disarmed.
  const auto has_entries = [](Vci& other) { return other.get_watch_list().has_entries(); };
  const bool needs_thread =
      list.has_active_request() || (!thread_.is_armed() && runtime_.test_open_vcis(has_entries));
  if (needs_thread && thread_.try_start_thread()) schedule_thread(vci);
}

void AsyncProgress::add_credit(os::Nanoseconds gain) {
  if (gain <= async_tuning::wakeup_cost) return;
  credit_.store(std::min(credit_.load(relaxed) + gain, async_tuning::max_credit), relaxed);
}

void AsyncProgress::stop_thread() {
  is_stopping_.store(true);
  runtime_.wake_waiters();
  thread_.stop_thread();
  is_stopping_.store(false);
}

void AsyncProgress::handle_timer() {
  is_progress_thread = true;
  async_wakeups.add();
  try {
    run_operations();
  } catch (const Error& error) {
    runtime_.get_failure_state().record_progress_error("in the progress thread", error);
  }
  contention_.end_activation();
}

bool AsyncProgress::is_program_waiting() const {
  return runtime_.test_open_vcis(
      [](Vci& vci) { return vci.get_watch_list().is_awaited.load(relaxed); });
}

// On a VCI with watched requests: since it last returned from MPI, and since the last call of this
// function.
bool AsyncProgress::has_program_polled() {
  return runtime_.test_open_vcis([&](Vci& vci) {
    const std::uint32_t poll_count = vci.get_poll_count();
    return std::exchange(poll_counts_[vci.get_index()], poll_count) != poll_count &&
           vci.get_watch_list().has_entries() &&
           vci.get_watch_list().return_poll_count.load(relaxed) != poll_count;
  });
}

bool AsyncProgress::has_active_request() const {
  return runtime_.test_open_vcis([](Vci& vci) {
    if (!vci.get_watch_list().has_entries()) return false;
    if (vci.get_watch_list().is_last_request_active()) return true;
    const std::unique_lock lock(vci, std::try_to_lock);
    return !lock || vci.get_watch_list().has_active_request();
  });
}

bool AsyncProgress::progress_vcis() {
  is_busy_.store(true, relaxed);
  const bool made_progress = runtime_.test_open_vcis(
      [](Vci& vci) { return vci.get_watch_list().has_entries() && vci.progress_asynchronously(); });
  is_busy_.store(false, std::memory_order_release);
  return made_progress;
}

// The program is in and out of MPI. Each of its calls would have to wake a thread that slept on
// the wakeup event, so this one checks again after a growing interval.
void AsyncProgress::back_off(os::Nanoseconds max_interval) {
  backoff_interval_ =
      std::clamp(2 * backoff_interval_, async_tuning::min_sleep_interval, max_interval);
  thread_.arm_timer(os::get_monotonic_time(), backoff_interval_);
}

void AsyncProgress::run_operations() {
  using namespace async_tuning;
  os::EventCount& event = runtime_.get_local_self().get_control_block().wakeup_event;
  const os::Nanoseconds start_time = os::get_monotonic_time();
  os::Nanoseconds last_progress_time = start_time;
  os::Nanoseconds lost_time = 0;
  os::Nanoseconds hidden_time = 0;
  std::uint32_t wait_key = 0;
  bool was_notified = false;
  while (!is_stopping_.load() && !is_program_waiting() && has_active_request()) {
    if (has_program_polled()) {
      back_off(long_delay);
      break;
    }
    lost_time += contention_.yield_cpu();
    if (is_program_waiting()) break;
    const bool made_progress = progress_vcis();
    const os::Nanoseconds now = os::get_monotonic_time();
    const os::Nanoseconds idle_duration = now - last_progress_time;
    if (made_progress) {
      last_progress_time = now;
      hidden_time = now - start_time - lost_time;
      backoff_interval_ = 0;
      wait_key = 0;
      was_notified = false;
    } else if (was_notified) {
      // A socket is also readable for each part of a message.
      back_off(runtime_.uses_network() ? max_poll_interval : long_delay);
      break;
    } else if (idle_duration < spin_duration && backoff_interval_ < spin_duration &&
               !contention_.is_contended(now)) {
      continue;
    } else if (wait_key == 0) {
      wait_key = event.prepare_wait();
    } else {
      const bool needs_polling = !runtime_.get_progress_service().try_prepare_sleep();
      event.commit_wait(wait_key,
                        std::clamp(idle_duration / 4, min_sleep_interval,
                                   needs_polling ? max_poll_interval : max_sleep_interval));
      was_notified = event.is_notified_since(wait_key);
    }
  }
  add_hidden_time(hidden_time);
  add_credit(hidden_time);
}

void WaitScope::begin_wait(Vci& vci) {
  vci_ = &vci;
  start_time_ = vci.get_runtime().get_async_progress().begin_wait(vci);
}

void WaitScope::end_wait() {
  vci_->get_runtime().get_async_progress().end_wait(*vci_, start_time_);
}

}  // namespace dunlin
