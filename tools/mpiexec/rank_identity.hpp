// What a rank's variables, output files and labels say about it.
#pragma once

#include <string>

#include "mpiexec/options.hpp"
#include "os/fd.hpp"

namespace dunlin::mpiexec {

struct RankIdentity {
  int job_index = 0;  // spawned jobs count from 1
  int rank;
  int size;
  int local_rank;
  int local_size;
};

// The NAME=VALUE variables of MPICH and Open MPI that wrapper scripts read.
ArgumentList make_rank_variables(const RankIdentity& identity);

// Replaces %r (the rank; JOB.RANK in a spawned job), %R (the rank, with leading zeros), %g and %j
// (the job's index from 0 and from 1), %h (the host) and %%.
std::string expand_rank_pattern(std::string_view pattern, const RankIdentity& identity);

// Creates the file and its directories, and opens it for appending, since ranks may share it.
os::Fd open_output_file(const std::string& path, bool should_truncate);

}  // namespace dunlin::mpiexec
