#include "os/timer_thread.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <system_error>

#include "base/path_decisions.hpp"
#include "os/membarrier.hpp"
#include "os/signal_blocked_thread.hpp"
#include "os/tuning.hpp"

namespace dunlin::os {

bool TimerThread::try_create_thread() {
  const std::scoped_lock lock(thread_mutex_);
  if (state_ != State::stopped) return state_ == State::running;
  try {
    timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!timer_) throw std::system_error(errno, std::generic_category(), "timerfd_create");
    register_for_membarriers();
    thread_ = start_signal_blocked_thread([this] { run_loop(); });
    state_ = State::running;
  } catch (const std::system_error& error) {
    record_path_decision(std::string("thread ") + name_, "none", error.what());
    state_ = State::unavailable;
  }
  return state_ == State::running;
}

void TimerThread::stop_thread() {
  const std::scoped_lock lock(thread_mutex_);
  if (!thread_.joinable()) return;
  state_ = State::stopping;
  set_deadline(1);
  thread_.join();
  deadline_ = 0;
  timer_ = {};
  state_ = State::stopped;
}

bool TimerThread::arm_timer(Nanoseconds now, Nanoseconds delay) {
  const Nanoseconds deadline = deadline_.load(std::memory_order_relaxed);
  if (deadline > now && deadline <= now + delay) return false;
  set_deadline(now + delay);
  return true;
}

void TimerThread::renew_timer(Nanoseconds now, Nanoseconds delay) {
  if (deadline_.load(std::memory_order_relaxed) < now + delay / 2) set_deadline(now + delay);
}

void TimerThread::disarm_timer(Nanoseconds now) {
  const Nanoseconds interval = now - last_disarm_time_.load(std::memory_order_relaxed);
  last_disarm_time_.store(now, std::memory_order_relaxed);
  const Nanoseconds deadline = deadline_.load(std::memory_order_relaxed);
  if (deadline != 0 && (interval > min_disarm_interval || deadline - now < min_disarm_interval)) {
    set_deadline(0);
  }
}

void TimerThread::set_deadline(Nanoseconds deadline) {
  const std::scoped_lock lock(timer_mutex_);
  if (is_stopping()) deadline = 1;
  deadline_.store(deadline, std::memory_order_relaxed);
  const itimerspec timer{.it_interval = {}, .it_value = {deadline / second, deadline % second}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &timer, nullptr);
}

void TimerThread::run_loop() {
  pthread_setname_np(pthread_self(), name_);
  prctl(PR_SET_TIMERSLACK, microsecond);  // the default would double its short sleeps
  for (pollfd timer{timer_.get(), POLLIN, 0}; !is_stopping();) {
    poll(&timer, 1, -1);
    std::unique_lock lock(timer_mutex_);
    if (std::uint64_t count = 0; read(timer.fd, &count, sizeof count) < 0) continue;
    deadline_.store(0);
    lock.unlock();
    if (!is_stopping()) handle_expiry_();
  }
}

}  // namespace dunlin::os
