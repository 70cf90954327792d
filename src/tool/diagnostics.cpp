#include "tool/diagnostics.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <limits>

#include "base/call_site.hpp"
#include "base/config.hpp"
#include "base/error.hpp"
#include "base/per_thread.hpp"
#include "engine/runtime.hpp"
#include "os/signal_handler.hpp"
#include "tool/deadlock/deadlock.hpp"
#include "tool/deadlock/idle_loop.hpp"
#include "tool/deadlock/wait_table.hpp"
#include "tool/failure_report.hpp"
#include "tool/profile.hpp"

namespace dunlin::tool {
namespace {

// A thread that reaches a wait this long after a signal was not waiting when the signal came.
constexpr os::Nanoseconds signal_response_timeout = 500 * os::millisecond;
// A waiting thread calls the wait observer more often than this.
constexpr os::Nanoseconds max_observation_interval = 100 * os::millisecond;

constinit os::Nanoseconds deadline = std::numeric_limits<os::Nanoseconds>::max();
constinit std::atomic<os::Nanoseconds> signal_time = 0;
constinit std::atomic<os::Nanoseconds> last_wait_time = 0;
constinit thread_local os::Nanoseconds last_print_time = 0;
constinit thread_local bool has_printed_for_deadline = false;

// Waiting threads print their own rows. The handler prints only if no thread is waiting.
void handle_signal(int /*signal*/) {
  const int saved_errno = errno;
  const os::Nanoseconds now = os::get_monotonic_time();
  signal_time.store(now, std::memory_order_relaxed);
  if (now - last_wait_time.load(std::memory_order_relaxed) > max_observation_interval) {
    std::array<char, 160> line{};
    const char* call = current_call.return_address ? current_call.name : "";
    const char* end =
        std::format_to(line.data(), "dunlin: rank {}: {}{}\n", to_index(get_runtime().get_self()),
                       *call ? "busy in " : "outside MPI", call);
    [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), end - line.data());
  }
  errno = saved_errno;
}

void read_deadline() {
  const std::string& text = get_config().deadline;
  char* end = nullptr;
  const std::int64_t deadline_milliseconds = std::strtoll(text.c_str(), &end, 10);
  if (*end != '\0' || deadline_milliseconds < 0) {
    fail(ErrorClass::other, "DUNLIN_DEADLINE is \"{}\"; expected milliseconds since 1970", text);
  }
  if (deadline_milliseconds > 0 && deadline_milliseconds < deadline / os::millisecond) {
    deadline = deadline_milliseconds * os::millisecond - os::get_realtime_offset();
  }
}

// True once after each signal, and once if `next_observation_time` is not before the deadline.
bool should_print_row(os::Nanoseconds now, os::Nanoseconds next_observation_time) {
  if (now - last_wait_time.load(std::memory_order_relaxed) > os::millisecond) {
    last_wait_time.store(now, std::memory_order_relaxed);
  }
  const os::Nanoseconds last_signal_time = signal_time.load(std::memory_order_relaxed);
  const bool is_signaled =
      last_signal_time > last_print_time && now - last_signal_time < signal_response_timeout;
  if (is_signaled) last_print_time = now;
  return is_signaled ||
         (next_observation_time >= deadline && !std::exchange(has_printed_for_deadline, true));
}

void print_row(std::string_view row, os::Nanoseconds now) {
  // Past the deadline, the launcher is about to terminate the job.
  Symbolizer symbolizer(deadline - now > os::second ? os::second : 200 * os::millisecond);
  print_to_stderr(format_rows(format_text("dunlin: rank {}", to_index(get_runtime().get_self())),
                              row, symbolizer));
}

void observe_wait(const WaitTarget& target, os::Nanoseconds idle_since) {
  const os::Nanoseconds now = os::get_monotonic_time();
  // The check before each sleep updates `blocking_peer`. At other times it may be stale.
  const WaitInfo wait_info{target,
                           idle_since != 0 ? std::exchange(blocking_peer, {}) : BlockingPeer{}};
  if (should_print_row(now, now)) print_row(describe_wait(wait_info).row, now);
  if (idle_since != 0) check_for_deadlock(wait_info, idle_since, now);
}

// Observes one thread's polling loop, which may spin or sleep between polls. It runs on every poll
// if polls are infrequent, and otherwise rarely enough that the clock read is negligible. A loop
// may poll several targets in sequence, so each dump covers `printed_poll_count` polls.
class PollLoopObserver {
 public:
  std::uint32_t observe_iteration(const WaitTarget& target) {
    const os::Nanoseconds now = os::get_monotonic_time();
    const os::Nanoseconds elapsed = last_observation_time_ ? now - last_observation_time_ : 0;
    last_observation_time_ = now;
    idle_loop_detector_.record_polls(poll_stride_, target, now);
    poll_stride_ = elapsed > os::millisecond ? 1 : std::min(2 * poll_stride_, max_poll_stride);
    // The polls of one iteration are close together, so track the interval between iterations.
    iteration_interval_ = std::min(std::max(elapsed, iteration_interval_ - iteration_interval_ / 8),
                                   max_iteration_interval);
    if (should_print_row(now, now + 2 * iteration_interval_)) {
      printed_rows_.clear();
      remaining_poll_count_ = printed_poll_count;
    }
    if (remaining_poll_count_ == 0) return poll_stride_;
    --remaining_poll_count_;
    std::string row = describe_wait({.target = target, .is_polling = true}).row;
    if (std::ranges::find(printed_rows_, row) == printed_rows_.end()) {
      print_row(row, now);
      printed_rows_.push_back(std::move(row));
    }
    return 1;
  }

 private:
  static constexpr std::uint32_t max_poll_stride = 256;
  static constexpr int printed_poll_count = 4;
  static constexpr os::Nanoseconds max_iteration_interval = os::second;

  IdleLoopDetector idle_loop_detector_;
  os::Nanoseconds last_observation_time_ = 0;
  os::Nanoseconds iteration_interval_ = 0;
  std::uint32_t poll_stride_ = 1;
  int remaining_poll_count_ = 0;
  std::vector<std::string> printed_rows_;
};

std::uint32_t observe_poll(const WaitTarget& target) {
  return PerThread<PollLoopObserver>::get().observe_iteration(target);
}

}  // namespace

void start_diagnostics() {
  // Not std::call_once: an error could not pass through the C library's frame there.
  [[maybe_unused]] static const bool started = [] {
    if (const int signal = get_config().wait_table_signal) {
      os::try_install_signal_handler(signal, handle_signal, SA_RESTART);
    }
    read_deadline();
    start_profile();
    install_failure_handlers();
    Waiter::observer.store(observe_wait, std::memory_order_release);
    poll_observer.store(observe_poll, std::memory_order_release);
    return true;
  }();
}

}  // namespace dunlin::tool
