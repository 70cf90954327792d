// The CPUs of the ranks on this host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "mpiexec/options.hpp"
#include "os/host_claims.hpp"

namespace dunlin::mpiexec {

// The CPUs to which jobs on this host have explicitly bound their ranks. The claims of all
// users count.
class CpuClaims {
 public:
  // Excludes other launchers until `add_claims`. Returns the CPUs that they have claimed.
  topo::CpuSet lock_and_read();
  void add_claims(const topo::CpuSet& cpus);

 private:
  std::optional<os::HostClaims> claims_;
};

// The number of ranks that --map-by ppr puts on this host.
int count_mapped_ranks(const Options& options);

// `cores_by_rank` has the rank file's entries for this host, if any. `claims` may be null.
std::vector<topo::CpuSet> plan_cpus(const Options& options, int rank_count,
                                    std::span<const std::string> cores_by_rank, CpuClaims* claims);

// OMP_NUM_THREADS of `program`, or 1.
int get_thread_count(const Program& program);

// Warns, and returns true, if a rank that is bound to `cpus` has more OpenMP threads than CPUs.
bool warn_of_oversubscribed_threads(const Program& program, int rank, const topo::CpuSet& cpus);

}  // namespace dunlin::mpiexec
