// Open MPI's rank files, with lines such as "rank 0=node1 slot=1:0-2".
#pragma once

#include <string>
#include <vector>

#include "topo/machine.hpp"

namespace dunlin::mpiexec {

struct RankfileEntry {
  std::string host;  // a name, or "+nI" for the job's host at index I
  std::string cores;
};

// Returns an entry for each rank from 0 on.
std::vector<RankfileEntry> parse_rankfile(std::string_view text, std::string_view source);

// The CPUs of `cores`: logical core indexes such as "0-3,8", each list optionally within a package,
// as in "0:*;1:0-1".
topo::CpuSet select_cores(const topo::Machine& machine, std::string_view cores);

}  // namespace dunlin::mpiexec
