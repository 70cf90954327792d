#pragma once

#include <atomic>
#include <csignal>
#include <thread>

namespace dunlin::os {

// Blocks all signals in this thread for its lifetime. New threads inherit the mask. A blocked fault
// would kill the process without running the program's handler, so faults stay unblocked.
class SignalBlockGuard {
 public:
  SignalBlockGuard() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_SETMASK, &signals, &original_mask_);
  }
  SignalBlockGuard(const SignalBlockGuard&) = delete;
  ~SignalBlockGuard() { pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr); }

 private:
  sigset_t original_mask_{};
};

// Never more than the internal threads that exist.
inline constinit std::atomic<int> internal_thread_count = 0;

// Starts an internal thread that receives none of the program's signals.
template <class Function>
std::thread start_signal_blocked_thread(Function function) {
  const SignalBlockGuard guard;
  return std::thread([function = std::move(function)]() mutable {
    ++internal_thread_count;
    function();
    --internal_thread_count;
  });
}

}  // namespace dunlin::os
