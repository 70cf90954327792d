// Which GPUs each rank of a host uses.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "topo/machine.hpp"

namespace dunlin::topo {

// Gives each rank `gpus_per_rank` indexes into `pci_addresses`, which has at least that many. No
// GPU gets more ranks than an even distribution needs; within that, a rank gets the nearest.
std::vector<std::vector<int>> plan_gpus(const Machine& machine,
                                        std::span<const std::string> pci_addresses,
                                        std::span<const CpuSet> rank_cpus, int gpus_per_rank);

}  // namespace dunlin::topo
