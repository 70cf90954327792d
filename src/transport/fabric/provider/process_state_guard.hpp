#pragma once

#include <sched.h>

#include <array>
#include <csignal>

#include "os/signal_blocked_thread.hpp"

namespace dunlin::fabric {

// Restores what providers, and the libraries that they link, change when they start: the handlers
// of fatal signals, and the thread's binding. Threads that they start meanwhile block all signals.
class ProcessStateGuard {
 public:
  ProcessStateGuard() {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], nullptr, &actions_[i]);
    has_cpus_ = sched_getaffinity(0, sizeof cpus_, &cpus_) == 0;
  }
  ProcessStateGuard(const ProcessStateGuard&) = delete;
  ProcessStateGuard& operator=(const ProcessStateGuard&) = delete;
  ~ProcessStateGuard() {
    if (has_cpus_) sched_setaffinity(0, sizeof cpus_, &cpus_);
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &actions_[i], nullptr);
  }

 private:
  static constexpr std::array signals{SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM};

  os::SignalBlockGuard signal_block_;
  std::array<struct sigaction, signals.size()> actions_{};
  cpu_set_t cpus_{};
  bool has_cpus_;
};

}  // namespace dunlin::fabric
