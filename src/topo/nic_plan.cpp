#include "topo/nic_plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>

#include "base/format.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"

namespace dunlin::topo {
namespace {

struct GpuVendor {
  const char* variable;
  unsigned pci_id;
  std::array<const char*, 2> names;  // hwloc's device name prefixes
};

constexpr std::array<GpuVendor, 3> gpu_vendors = {{
    {"CUDA_VISIBLE_DEVICES", 0x10de, {"cuda", "nvml"}},
    {"ROCR_VISIBLE_DEVICES", 0x1002, {"rsmi", "opencl0d"}},
    {"ZE_AFFINITY_MASK", 0x8086, {"ze", "opencl0d"}},
}};

bool contains_value(const auto& list, const auto& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

// The union of `cpus` and every object of `type` that overlaps them.
CpuSet expand_to_objects(const Machine& machine, ObjectType type, const CpuSet& cpus) {
  if (const auto enclosing = machine.find_enclosing_object(type, cpus)) {
    return machine.get_objects(type)[*enclosing];
  }
  CpuSet expanded = cpus;
  for (const CpuSet& object : machine.get_objects(type)) {
    if (has_overlap(object, cpus)) expanded |= object;
  }
  return expanded;
}

struct LocalNicSet {
  std::vector<int> nics;
  Locality locality = Locality::host;
};

// The NICs with the highest score, if that is above zero.
template <class Score>
std::vector<int> select_best_nics(std::span<const Device> nics, Score score) {
  std::vector<int> best;
  std::size_t best_score = 1;
  for (int i = 0; i < std::ssize(nics); ++i) {
    const std::size_t nic_score = score(nics[i]);
    if (nic_score > best_score) best.clear();
    if (nic_score >= best_score) best.push_back(i);
    best_score = std::max(best_score, nic_score);
  }
  return best;
}

LocalNicSet find_nics_local_to_cpus(const Machine& machine, std::span<const Device> nics,
                                    const CpuSet& cpus) {
  // A NIC attached to the machine object has unknown locality, so any local NIC is preferred.
  const auto find_overlapping = [&](const CpuSet& area) {
    return select_best_nics(nics, [&](const Device& nic) {
      return has_overlap(nic.local_cpus, area) &&
             (nic.local_cpus != machine.get_cpus() || area == machine.get_cpus());
    });
  };
  const CpuSet numa = expand_to_objects(machine, ObjectType::numa, cpus & machine.get_cpus());
  if (auto local_nics = find_overlapping(numa); !local_nics.empty()) {
    return {local_nics, Locality::numa};
  }
  if (auto local_nics = find_overlapping(expand_to_objects(machine, ObjectType::package, numa));
      !local_nics.empty()) {
    return {local_nics, Locality::package};
  }
  return {select_best_nics(nics, [](const Device& /*nic*/) { return 1; }), Locality::host};
}

LocalNicSet find_nics_local_to_rank(const Machine& machine, std::span<const Device> nics,
                                    const RankLocation& rank) {
  const Device* gpu = locate_gpu(machine, rank.gpu);
  if (!gpu) return find_nics_local_to_cpus(machine, nics, rank.cpus);
  const std::vector<int> under_same_bridges = select_best_nics(nics, [&](const Device& nic) {
    const auto& path = gpu->bridges;
    return std::ranges::mismatch(path, nic.bridges).in1 - path.begin();
  });
  return {under_same_bridges.empty() ? find_nics_local_to_cpus(machine, nics, gpu->local_cpus).nics
                                     : under_same_bridges,
          Locality::gpu};
}

// Assigns each rank one of its local NICs, so that the loads are as even as possible (an optimal
// semi-matching). For each new rank, a breadth-first search finds the least loaded NIC on an
// alternating path; shifting the ranks along that path leaves all other loads unchanged.
// Cost: O(ranks^2 * NICs) in total.
class NicBalancer {
 public:
  NicBalancer(std::span<const Device> nics, std::span<const LocalNicSet> local_nics)
      : nics_(nics),
        local_nics_(local_nics),
        nic_by_rank_(local_nics.size()),
        load_(nics.size()),
        movable_ranks_(nics.size()) {}

  void pin_rank(int rank, int nic) {
    nic_by_rank_[rank] = nic;
    add_load(nic);
  }

  void assign_rank(int rank) {
    std::vector<int> incoming_rank(nics_.size(), -1);  // by NIC: the rank that would move to it
    std::vector<int> reached;
    const auto visit_rank = [&](int moved_rank) {
      for (const int nic : local_nics_[moved_rank].nics) {
        if (incoming_rank[nic] >= 0) continue;
        incoming_rank[nic] = moved_rank;
        reached.push_back(nic);
      }
    };
    visit_rank(rank);
    // NOLINTNEXTLINE(modernize-loop-convert): `visit_rank` appends to `reached`
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const int moved_rank : movable_ranks_[reached[i]]) visit_rank(moved_rank);
    }
    int nic = *std::ranges::min_element(
        reached, [&](int a, int b) { return get_load_key(a) < get_load_key(b); });
    add_load(nic);
    for (;;) {
      const int moved_rank = incoming_rank[nic];
      movable_ranks_[nic].push_back(moved_rank);
      nic = std::exchange(nic_by_rank_[moved_rank], nic);
      if (moved_rank == rank) break;
      std::erase(movable_ranks_[nic], moved_rank);
    }
  }

  int get_nic(int rank) const { return nic_by_rank_[rank]; }
  int get_load(int nic) const { return load_[nic]; }

  void add_load(int nic, int rank_count = 1) {
    load_[nic] += rank_count;
    for (const int bridge : nics_[nic].bridges) bridge_load_[bridge] += rank_count;
  }

 private:
  // The load of the NIC, then of its bridges from the top down, then of NICs with equal locality.
  std::tuple<int, std::vector<int>, int> get_load_key(int nic) {
    std::vector<int> bridge_loads;
    for (const int bridge : nics_[nic].bridges) bridge_loads.push_back(bridge_load_[bridge]);
    while (!bridge_loads.empty() && bridge_loads.back() == 0) bridge_loads.pop_back();
    int sibling_load = 0;
    for (std::size_t other = 0; other < nics_.size(); ++other) {
      if (nics_[other].local_cpus == nics_[nic].local_cpus) sibling_load += load_[other];
    }
    return {load_[nic], bridge_loads, sibling_load};
  }

  std::span<const Device> nics_;
  std::span<const LocalNicSet> local_nics_;
  std::vector<int> nic_by_rank_;
  std::vector<int> load_;
  std::vector<std::vector<int>> movable_ranks_;  // by NIC: its ranks that are not pinned
  std::map<int, int> bridge_load_;
};

}  // namespace

Device locate_nic(const Machine& machine, const NicCandidate& candidate) {
  for (const Device& device : machine.devices) {
    if (device.address == candidate.pci_address) return device;
  }
  for (const Device& device : machine.devices) {
    if (contains_value(device.names, candidate.name)) return device;
  }
  return {.address = candidate.pci_address,
          .names = {candidate.name},
          .local_cpus = machine.get_cpus()};
}

VisibleGpu VisibleGpu::read_environment() {
  VisibleGpu gpu;
  for (std::size_t vendor = 0; vendor < gpu_vendors.size(); ++vendor) {
    std::vector<int> ordinals;
    for (const std::string& entry :
         os::split_text(os::get_environment_variable(gpu_vendors[vendor].variable), ", ")) {
      // Intel's "2.1" is a tile of GPU 2.
      const int ordinal = os::parse_int(entry.substr(0, entry.find('.'))).value_or(-1);
      if (!contains_value(ordinals, ordinal)) ordinals.push_back(ordinal);
    }
    if (ordinals.size() == 1) gpu.ordinal[vendor] = ordinals[0];
  }
  return gpu;
}

const Device* locate_gpu(const Machine& machine, const VisibleGpu& gpu) {
  for (const Device& device : machine.devices) {
    if (gpu.used_pci_address[0] && device.address == gpu.used_pci_address.data()) return &device;
  }
  for (std::size_t vendor = 0; vendor < gpu_vendors.size(); ++vendor) {
    const int ordinal = gpu.ordinal[vendor];
    if (ordinal < 0) continue;
    std::vector<const Device*> gpus;
    for (const Device& device : machine.devices) {
      const bool display_or_accelerator =
          device.pci_class >> 8 == 0x03 || device.pci_class == 0x1200;
      if (display_or_accelerator && device.vendor == gpu_vendors[vendor].pci_id) {
        gpus.push_back(&device);
      }
    }
    for (const char* prefix : gpu_vendors[vendor].names) {
      for (const Device* device : gpus) {
        if (contains_value(device->names, format_text("{}{}", prefix, ordinal))) return device;
      }
    }
    // Where hwloc has no names for them, GPUs are numbered in PCI address order.
    std::ranges::sort(gpus, [](auto* a, auto* b) { return a->address < b->address; });
    if (ordinal < std::ssize(gpus)) return gpus[ordinal];
  }
  return nullptr;
}

std::string NicAssignment::describe_reason() const {
  constexpr std::array locality_names = {"nearest to its GPU", "on its NUMA nodes",
                                         "in its package (its NUMA node has none)",
                                         "on the host (its package has none)"};
  return format_text(
      "{} {}; {}", local_count == 1 ? "the one NIC" : format_text("one of {} NICs", local_count),
      locality_names[static_cast<int>(locality)],
      sharing_rank_count == 1 ? "not shared"
                              : format_text("shared by {} ranks", sharing_rank_count));
}

std::vector<NicAssignment> plan_nics(const Machine& machine, std::span<const Device> nics,
                                     std::span<const RankLocation> ranks,
                                     std::span<const int> external_loads) {
  const int rank_count = static_cast<int>(ranks.size());
  std::vector<LocalNicSet> local_nics;
  for (const RankLocation& rank : ranks) {
    local_nics.push_back(find_nics_local_to_rank(machine, nics, rank));
  }

  NicBalancer balancer(nics, local_nics);
  for (int nic = 0; nic < std::ssize(external_loads); ++nic) {
    balancer.add_load(nic, external_loads[nic]);
  }
  for (int rank = 0; rank < rank_count; ++rank) {
    if (const std::optional<int>& claimed_nic = ranks[rank].claimed_nic) {
      balancer.pin_rank(rank, *claimed_nic);
    }
  }
  for (int rank = 0; rank < rank_count; ++rank) {
    if (!ranks[rank].claimed_nic) balancer.assign_rank(rank);
  }

  std::vector<NicAssignment> plan;
  for (int rank = 0; rank < rank_count; ++rank) {
    const int first = balancer.get_nic(rank);
    plan.push_back({.order = {first},
                    .locality = local_nics[rank].locality,
                    .sharing_rank_count = balancer.get_load(first)});
  }
  // An idle NIC goes to the local rank with the fewest NICs, for striping.
  for (int nic = 0; nic < std::ssize(nics); ++nic) {
    NicAssignment* recipient = nullptr;
    for (int rank = 0; rank < rank_count && balancer.get_load(nic) == 0; ++rank) {
      if (!contains_value(local_nics[rank].nics, nic)) continue;
      if (!recipient || plan[rank].order.size() < recipient->order.size()) recipient = &plan[rank];
    }
    if (recipient) recipient->order.push_back(nic);
  }
  for (int rank = 0; rank < rank_count; ++rank) {
    std::vector<int>& order = plan[rank].order;
    // Starts from the rank's primary NIC, so that ranks do not all have the same second choice.
    const auto append = [&](auto predicate) {
      for (int step = 1; step < std::ssize(nics); ++step) {
        const int nic = (order[0] + step) % static_cast<int>(nics.size());
        if (predicate(nic) && !contains_value(order, nic)) order.push_back(nic);
      }
      return static_cast<int>(order.size());
    };
    plan[rank].assigned_count = static_cast<int>(order.size());
    plan[rank].local_count =
        append([&](int nic) { return contains_value(local_nics[rank].nics, nic); });
    append([](int /*nic*/) { return true; });
  }
  return plan;
}

}  // namespace dunlin::topo
