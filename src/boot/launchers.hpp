// The ways to join a job. Each returns null if its launcher did not start this process.
#pragma once

#include <memory>
#include <span>

#include "boot/job.hpp"

namespace dunlin::boot {

std::unique_ptr<Job> join_mpiexec();
std::unique_ptr<Job> join_pmi();
std::unique_ptr<Job> join_pmix();
std::unique_ptr<Job> create_singleton_job();

// The mpiexec installed with this library, which may have been found through a link.
std::string get_mpiexec_path();

// libc buffers output to a pipe, and would lose it when the rank is killed.
void enable_line_buffering();

// Fills in the nodes from each rank's host, which may be any number, and DUNLIN_RANKS_PER_NODE.
void assign_nodes(Placement& placement, std::span<const int> host_by_rank);

}  // namespace dunlin::boot
