#include "topo/gpu_plan.hpp"

#include <algorithm>
#include <optional>

#include "base/types.hpp"

namespace dunlin::topo {
namespace {

// 0 if the GPU is local to `cpus`, 1 if it is in their package, and otherwise 2.
int get_gpu_distance(const Machine& machine, const std::string& pci_address, const CpuSet& cpus) {
  const auto gpu = std::ranges::find(machine.devices, pci_address, &Device::address);
  if (gpu == machine.devices.end() || has_overlap(gpu->local_cpus, cpus)) return 0;
  const auto contains_both = [&](const CpuSet& package) {
    return has_overlap(package, gpu->local_cpus) && has_overlap(package, cpus);
  };
  return std::ranges::any_of(machine.get_objects(ObjectType::package), contains_both) ? 1 : 2;
}

}  // namespace

std::vector<std::vector<int>> plan_gpus(const Machine& machine,
                                        std::span<const std::string> pci_addresses,
                                        std::span<const CpuSet> rank_cpus, int gpus_per_rank) {
  const Bytes max_rank_count =
      divide_round_up(rank_cpus.size() * gpus_per_rank, pci_addresses.size());
  std::vector<Bytes> rank_counts(pci_addresses.size());
  std::vector<std::vector<int>> plan(rank_cpus.size());
  // All ranks take their near GPUs before any takes a distant one. The last pass serves a rank that
  // already has every GPU below the limit.
  constexpr int last_pass = 3;
  for (int pass = 0; pass <= last_pass; ++pass) {
    for (int round = 0; round < gpus_per_rank; ++round) {
      for (std::size_t rank = 0; rank < plan.size(); ++rank) {
        std::optional<int> best;
        for (int gpu = 0; std::ssize(plan[rank]) < gpus_per_rank && gpu < std::ssize(pci_addresses);
             ++gpu) {
          if (!std::ranges::contains(plan[rank], gpu) &&
              (pass == last_pass || rank_counts[gpu] < max_rank_count) &&
              (!best || rank_counts[gpu] < rank_counts[*best]) &&
              get_gpu_distance(machine, pci_addresses[gpu], rank_cpus[rank]) <= pass) {
            best = gpu;
          }
        }
        if (!best) continue;
        plan[rank].push_back(*best);
        ++rank_counts[*best];
      }
    }
  }
  return plan;
}

}  // namespace dunlin::topo
