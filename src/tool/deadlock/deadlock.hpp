#pragma once

#include "tool/deadlock/wait_table.hpp"

namespace dunlin::tool {

// Called each time a sleeping thread wakes and makes no progress. May abort the job.
void check_for_deadlock(const WaitInfo& wait_info, os::Nanoseconds idle_since, os::Nanoseconds now);

// The number of threads that could call MPI now, including the caller; 0 if it is unknown.
int count_mpi_threads();

}  // namespace dunlin::tool
