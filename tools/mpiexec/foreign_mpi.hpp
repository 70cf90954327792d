// A program that loads another MPI library detects no process manager, and would run as several
// singleton jobs. The detector makes its MPI_Init terminate the job instead.
#pragma once

#include <string>

#include "mpiexec/options.hpp"
#include "os/fd.hpp"

namespace dunlin::mpiexec {

class ForeignMpiDetector {
 public:
  ForeignMpiDetector();

  // Sets variables for `program`, unless it runs under DUNLIN_TASK_FARM.
  void add_variables(Program& program) const;

  // Becomes readable when a library of the MPICH family sends its first PMI request.
  int get_launcher_fd() const { return launcher_socket_.get(); }
  // Consumes the input on that descriptor, and returns the message for the user.
  std::string describe_foreign_process() const;

 private:
  os::Fd launcher_socket_;
  os::Fd rank_socket_;  // all ranks inherit it
};

}  // namespace dunlin::mpiexec
