// A thread that learns from the kernel when a process that shares memory with this one terminates.
#pragma once

#include <thread>

#include "os/fd.hpp"

namespace dunlin {

class Runtime;

// It records each termination before MPI_Finalize in the FailureState.
class ProcessMonitor {
 public:
  explicit ProcessMonitor(Runtime& runtime);
  ProcessMonitor(const ProcessMonitor&) = delete;
  ~ProcessMonitor();

 private:
  void run_loop();

  Runtime& runtime_;
  os::Fd stop_event_;
  std::thread thread_;
};

}  // namespace dunlin
