#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "os/clock.hpp"
#include "os/fd.hpp"

namespace dunlin::os {

// An internal thread that blocks on a timer, and calls a function when that expires. So work can be
// scheduled for it and withdrawn again without waking it. Thread-safe.
//
// Setting a timer takes microseconds in a virtual machine. A caller that alternates `arm_timer` and
// `disarm_timer` quickly therefore leaves a long timer running, and renews it before it expires.
class TimerThread {
 public:
  TimerThread(const char* name, std::function<void()> handle_expiry)
      : name_(name), handle_expiry_(std::move(handle_expiry)) {}
  TimerThread(const TimerThread&) = delete;
  ~TimerThread() { stop_thread(); }

  // Returns false if the thread is not running and cannot be created.
  bool try_start_thread() {
    return state_.load(std::memory_order_acquire) == State::running || try_create_thread();
  }
  // Waits for the function to return. The thread can be started again.
  void stop_thread();

  // These need a running thread.

  bool is_armed() const { return deadline_.load(std::memory_order_relaxed) != 0; }
  // Makes the timer expire within `delay`. Returns whether it had to be set.
  bool arm_timer(Nanoseconds now, Nanoseconds delay);
  // Makes it expire after `delay`, or after half of that at the earliest.
  void renew_timer(Nanoseconds now, Nanoseconds delay);
  void disarm_timer(Nanoseconds now);

 private:
  enum class State { stopped, running, stopping, unavailable };

  bool is_stopping() const { return state_.load(std::memory_order_acquire) == State::stopping; }
  bool try_create_thread();
  void set_deadline(Nanoseconds deadline);
  void run_loop();

  std::atomic<State> state_ = State::stopped;
  std::atomic<Nanoseconds> deadline_ = 0;  // 0 while it is not armed
  std::atomic<Nanoseconds> last_disarm_time_ = 0;
  const char* const name_;
  const std::function<void()> handle_expiry_;
  std::mutex thread_mutex_;
  std::mutex timer_mutex_;  // keeps `deadline_` equal to the kernel's
  Fd timer_;
  std::thread thread_;
};

}  // namespace dunlin::os
