// Ranks grouped by the hardware that they share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topo/machine.hpp"

namespace dunlin::topo {

struct Hierarchy {
  // A contiguous index range of `order`.
  struct Domain {
    int first = 0;
    int size = 0;

    bool contains(int position) const { return position >= first && position < first + size; }
    bool operator==(const Domain&) const = default;
  };
  struct Level {
    ObjectType type;
    std::vector<Domain> domains;
  };

  // The ranks, stably sorted so that each domain is contiguous.
  std::vector<int> order;
  // From the smallest domains up. The last level is the whole machine.
  std::vector<Level> levels;

  static Hierarchy make_flat(int rank_count);
};

// The types that a value of DUNLIN_HIERARCHY names. Fails on an unknown one.
std::vector<ObjectType> parse_hierarchy_types(std::string_view text);

// Groups ranks by the objects of `types` that enclose their `cpus`, and drops the levels that group
// nothing. Ranks that no object of a type encloses form one domain at that level.
Hierarchy group_ranks(const Machine& machine, std::span<const CpuSet> cpus,
                      std::vector<ObjectType> types);

// "8 L3Cache, 2 Package", or "flat".
std::string summarize_hierarchy(const Hierarchy& hierarchy);
// An indented tree, with a line for each domain.
std::string format_hierarchy_tree(const Hierarchy& hierarchy);

}  // namespace dunlin::topo
