// Asynchronous progress: a thread that advances nonblocking operations while the program computes.
//
// Starting an operation arms the thread's timer and waiting for it disarms that, so a program that
// waits at once never wakes the thread. The timer is short only while the time that the thread
// hides, or could have hidden, pays for its wakeups.
//
// Nothing depends on the thread for correctness: a race that loses a hint only delays an operation
// until the program's next call.
#pragma once

#include <array>
#include <atomic>

#include "engine/async/cpu_contention.hpp"
#include "engine/progress/wait.hpp"
#include "engine/vci.hpp"
#include "os/timer_thread.hpp"

namespace dunlin {

// Thread-safe.
class AsyncProgress {
 public:
  explicit AsyncProgress(Runtime& runtime) : runtime_(runtime) {}

  // For a request that is about to be returned to the program. Does nothing with
  // DUNLIN_PROGRESS=off.
  void watch_request(Request& request);
  void stop_thread();
  // Whether the thread is making progress at this moment.
  bool is_thread_busy() const { return is_busy_.load(std::memory_order_acquire); }

  // The time for which watched operations were in flight while the program was outside MPI, and the
  // time for which it waited for them. The second is measured only after `measure_exposed_time`.
  os::Nanoseconds get_hidden_time() const { return hidden_time_.load(std::memory_order_relaxed); }
  os::Nanoseconds get_exposed_time() const { return exposed_time_.load(std::memory_order_relaxed); }
  void measure_exposed_time() { measures_exposed_time_.store(true, std::memory_order_relaxed); }
  void add_hidden_time(os::Nanoseconds time) {
    hidden_time_.fetch_add(time, std::memory_order_relaxed);
  }

 private:
  friend class WaitScope;

  // The program's threads.
  void schedule_thread(Vci& vci);
  os::Nanoseconds begin_wait(Vci& vci);
  void end_wait(Vci& vci, os::Nanoseconds start_time);
  void add_credit(os::Nanoseconds gain);

  // The progress thread.
  void handle_timer();
  void run_operations();
  bool is_program_waiting() const;
  bool has_program_polled();
  bool has_active_request() const;
  bool progress_vcis();
  void back_off(os::Nanoseconds max_interval);

  Runtime& runtime_;
  std::atomic<os::Nanoseconds> credit_ = 0;  // the gain that wakeups have not consumed yet
  std::atomic<bool> measures_exposed_time_ = false;
  std::atomic<bool> is_stopping_ = false;
  CpuContention contention_;

  alignas(false_sharing_size) std::atomic<bool> is_busy_ = false;
  os::Nanoseconds backoff_interval_ = 0;
  std::array<std::uint32_t, shm::vci_count> poll_counts_{};
  std::atomic<os::Nanoseconds> hidden_time_ = 0;
  std::atomic<os::Nanoseconds> exposed_time_ = 0;

  alignas(false_sharing_size) os::TimerThread thread_{"dunlin-async", [this] { handle_timer(); }};
};

// Spans a call that blocks on requests, during which the calling thread makes all progress itself.
class WaitScope {
 public:
  WaitScope() = default;
  WaitScope(const WaitScope&) = delete;
  [[gnu::always_inline]] ~WaitScope() {
    if (vci_) [[unlikely]] {
      end_wait();
    }
  }

  // Call it before blocking on `request`.
  void add_request(const Request& request) {
    if (request.vci->get_watch_list().has_entries() && !vci_) [[unlikely]] {
      begin_wait(*request.vci);
    }
  }
  // Returns false if `request` is still pending, and a failure may keep it from completing.
  [[nodiscard]] bool block_on_request(Request& request) {
    add_request(request);
    if (request.operation) request.operation->prepare_wait();
    wait_for_request_or_failure(request);
    return __builtin_expect(request.is_complete(), 1);
  }

 private:
  void begin_wait(Vci& vci);
  void end_wait();

  Vci* vci_ = nullptr;
  os::Nanoseconds start_time_;  // NOLINT(*-member-init): set with `vci_`, and 0 if not measured
};

}  // namespace dunlin
