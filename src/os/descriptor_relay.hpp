#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "os/fd.hpp"

namespace dunlin::os {

// A thread that calls a function when a descriptor becomes readable. No system call waits for both
// a descriptor and a futex, so the function wakes the threads that sleep on one. Thread-safe.
class DescriptorRelay {
 public:
  DescriptorRelay(const char* name, std::function<void()> handle_event)
      : name_(name), handle_event_(std::move(handle_event)) {}
  DescriptorRelay(const DescriptorRelay&) = delete;
  ~DescriptorRelay() { stop_thread(); }

  // Requests one call, for when `fd` is readable. Returns false if the thread cannot be created, or
  // `fd` cannot be watched.
  bool try_watch_once(int fd);
  // Calls the function on this thread.
  void trigger_event() const { handle_event_(); }
  void stop_thread();

 private:
  bool try_start_thread();
  void run_loop() const;

  const char* const name_;
  const std::function<void()> handle_event_;
  mutable std::mutex mutex_;
  Fd epoll_;
  Fd stop_event_;
  std::thread thread_;
};

}  // namespace dunlin::os
