#include "topo/machine.hpp"

#include "base/text.hpp"

namespace dunlin::topo {
namespace {

// hwloc's name comes first.
constexpr std::array<std::array<std::string_view, 3>, all_object_types.size()> type_names = {{
    {"Machine", "node", "host"},
    {"Package", "socket", "pack"},
    {"Die"},
    {"NUMANode", "numa"},
    {"L3Cache", "l3", "l3ucache"},
    {"L2Cache", "l2", "l2ucache"},
    {"L1Cache", "l1", "l1dcache"},
    {"Core"},
    {"PU", "thread", "hwthread"},
}};

}  // namespace

std::string_view get_type_name(ObjectType type) { return type_names[static_cast<int>(type)][0]; }

std::optional<ObjectType> find_object_type(std::string_view name) {
  constexpr std::string_view scheme = "hwloc://";
  if (name.starts_with(scheme)) name.remove_prefix(scheme.size());
  if (name.empty()) return std::nullopt;
  for (const ObjectType type : all_object_types) {
    for (const std::string_view alias : type_names[static_cast<int>(type)]) {
      if (equals_ignoring_case(alias, name)) {
        return type;
      }
    }
  }
  return std::nullopt;
}

std::optional<int> Machine::find_enclosing_object(ObjectType type, const CpuSet& cpus) const {
  const CpuSet machine_cpus = cpus & this->get_cpus();
  if (machine_cpus.none()) return std::nullopt;
  const std::vector<CpuSet>& candidates = get_objects(type);
  std::optional<int> best;
  for (int i = 0; i < std::ssize(candidates); ++i) {
    if (!includes_cpus(candidates[i], machine_cpus)) continue;
    if (!best || candidates[i].count() < candidates[*best].count()) best = i;
  }
  return best;
}

}  // namespace dunlin::topo
