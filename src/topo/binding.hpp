// CPU binding of the ranks of one host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "topo/machine.hpp"

namespace dunlin::topo {

struct BindingPolicy {
  // Ranks are mapped round-robin to the objects of this type. The default is block mapping.
  std::optional<ObjectType> map_by;
  // Each rank is bound to its enclosing object of this type; `machine` leaves it unbound. By
  // default ranks get equal shares of the cores, and are unbound if oversubscribed.
  std::optional<ObjectType> bind_to;
  // If not 0, each `map_by` object gets this many consecutive ranks.
  int ranks_per_object = 0;
  // If not 0, each rank gets exactly this many consecutive objects of `cpu_unit`.
  int cpus_per_rank = 0;
  ObjectType cpu_unit = ObjectType::core;
  // Renumbers the mapped ranks round-robin over the objects of this type; `machine` sorts them.
  std::optional<ObjectType> rank_by;
};

// Parses the value of --bind-to or --map-by, which `option` names for the error message.
ObjectType parse_object_type(std::string_view option, std::string_view value);

// Intersects `parent_cpus` with each object of `type`. CPUs outside all objects form a last part.
std::vector<CpuSet> partition_by_type(const Machine& machine, ObjectType type,
                                      const CpuSet& parent_cpus);

// The CPUs of each rank, all among `allowed`.
std::vector<CpuSet> plan_binding(const Machine& machine, const CpuSet& allowed, int rank_count,
                                 const BindingPolicy& policy);

// The `spare_cpus` within the smallest cache, NUMA node or package around `bindings[rank]` that has
// enough for its ranks, if there is one.
CpuSet select_spare_cpus(const Machine& machine, const CpuSet& spare_cpus,
                         std::span<const CpuSet> bindings, int rank);

}  // namespace dunlin::topo
