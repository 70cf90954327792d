// Starting and finding processes.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

// A program with its path and environment resolved, which can be launched any number of times.
class Executable {
 public:
  explicit Executable(const Program& program);

  struct LaunchParams {
    ArgumentList variables;
    std::array<int, 3> streams;
    std::optional<topo::CpuSet> cpus;
    sigset_t signal_mask;
  };
  // The child gets SIGKILL when the calling thread exits.
  pid_t launch(const LaunchParams& launch_params) const;

 private:
  std::string path_;
  ArgumentList command_;
  std::string directory_;
  ArgumentList environment_;
};

// This process's children, their children, and so on.
std::vector<pid_t> list_descendants();

}  // namespace dunlin::mpiexec
