// Which NICs each rank of a host uses.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "topo/machine.hpp"

namespace dunlin::topo {

// A NIC that the network provider reports.
struct NicCandidate {
  std::string name;         // "mlx5_0", "eth0"
  std::string pci_address;  // "0000:10:00.0", or empty
};

// Finds `candidate` by PCI address, or else by name. A NIC not in `machine` is local to every CPU.
Device locate_nic(const Machine& machine, const NicCandidate& candidate);

// The only GPU visible to a process, as each vendor's variable numbers it; -1 for none or several.
struct VisibleGpu {
  std::array<int, 3> ordinal = {-1, -1, -1};  // NVIDIA, AMD, Intel
  std::array<char, 32>
      used_pci_address{};  // of the GPU that it is known to use, which overrides that

  static VisibleGpu read_environment();
};

// Null if the machine has no such GPU.
const Device* locate_gpu(const Machine& machine, const VisibleGpu& gpu);

struct RankLocation {
  CpuSet cpus;
  VisibleGpu gpu;
  std::optional<int> claimed_nic;  // a NIC that the rank already uses, and keeps
};

enum class Locality { gpu, numa, package, host };

struct NicAssignment {
  // All NIC indexes, best first: the rank's primary NIC, its share of the unused local NICs, the
  // other local NICs, and the rest.
  std::vector<int> order;
  int assigned_count = 0;  // length of the prefix of `order` assigned to this rank
  int local_count = 0;     // length of the prefix that is local to this rank
  Locality locality = Locality::host;
  int sharing_rank_count = 0;  // ranks with the same primary NIC, including this one

  std::string describe_reason() const;
};

// `nics` is not empty. The result is indexed like `ranks`. `external_loads` is empty, or has for
// each NIC the number of ranks of other jobs whose primary it is.
std::vector<NicAssignment> plan_nics(const Machine& machine, std::span<const Device> nics,
                                     std::span<const RankLocation> ranks,
                                     std::span<const int> external_loads = {});

}  // namespace dunlin::topo
