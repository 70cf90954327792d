// Host lists, and the host of each rank.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mpiexec/options.hpp"

namespace dunlin::mpiexec {

struct Host {
  std::string name;
  int slot_count = 0;      // 0 if unspecified, as are the next three
  int max_slot_count = 0;  // the limit of oversubscription
  std::string user;
  int port = 0;
  std::string ignored_field;

  bool operator==(const Host&) const = default;
};

// Parses the formats of MPICH ("a:4"), Open MPI ("a slots=4"), PBS (one line per slot), Grid Engine
// and Slurm ("a[1-3],b"). `source` names the text in error messages.
std::vector<Host> parse_hosts(std::string_view text, std::string_view source);

bool is_local_host(const std::string& name);

struct HostMap {
  std::vector<Host> hosts;  // all with a slot count
  std::vector<int> host_by_rank;
  // Whether the ranks fill `hosts` in order, or round-robin with `Options::is_mapped_by_node`.
  bool is_regular = true;
  ArgumentList cores_by_rank;  // from a rank file, or empty
};

// Also sets the rank counts and the universe size that the user omitted.
HostMap map_ranks_to_hosts(Options& options);

}  // namespace dunlin::mpiexec
