// Sets of hardware threads, indexed by the kernel's CPU numbers.
#pragma once

#include <sched.h>

#include <bit>
#include <bitset>
#include <string>

namespace dunlin::topo {

using CpuSet = std::bitset<CPU_SETSIZE>;

inline CpuSet make_cpu_set(const cpu_set_t& mask) { return std::bit_cast<CpuSet>(mask); }
inline cpu_set_t make_affinity_mask(const CpuSet& cpus) { return std::bit_cast<cpu_set_t>(cpus); }

inline bool includes_cpus(const CpuSet& outer, const CpuSet& inner) {
  return (inner & ~outer).none();
}
inline bool has_overlap(const CpuSet& a, const CpuSet& b) { return (a & b).any(); }

// "0-3,8"
std::string to_string(const CpuSet& cpus);

// The CPUs that the calling thread may run on.
CpuSet get_allowed_cpus();

// The CPU time quota of this process's cgroups, in CPUs, rounded up; CPU_SETSIZE if unlimited.
int get_cpu_quota();

}  // namespace dunlin::topo
