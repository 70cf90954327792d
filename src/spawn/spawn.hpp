// Starting new jobs. The root opens a port and gives the launcher its name, and the children
// connect to it within MPI_Init.
#pragma once

#include <functional>

#include "comm/comm.hpp"
#include "comm/info.hpp"

namespace dunlin::spawn {

// The arguments of MPI_Comm_spawn_multiple, unchecked, since only the root's are significant.
struct SpawnArguments {
  int count;
  const char* const* commands;
  char** const* arguments;  // null, or for each command null or a list that ends in null
  const int* rank_counts;
  std::function<const Info*(int)> get_info;
};

// Collective over `comm`. Unless `error_codes` is null, it gets 0 or `failure_code` for each
// process.
Ref<Comm> spawn_job(const SpawnArguments& spawn_arguments, Rank root, Comm& comm, int* error_codes,
                    int failure_code);

// The last step of MPI_Init. It does nothing in a job that was not spawned.
void connect_to_parent();
// Null if there are none, or once the program has freed or disconnected it. The handle is the same
// each time, and counts as one.
Comm* get_parent_comm();

}  // namespace dunlin::spawn
