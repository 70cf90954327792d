#include "topo/hierarchy.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.hpp"
#include "os/text_file.hpp"

namespace dunlin::topo {
namespace {

using Domain = Hierarchy::Domain;

// Splits each of `domains` by `object_by_rank`, and reorders `order` within it to match.
std::vector<Domain> split_domains(std::vector<int>& order, const std::vector<Domain>& domains,
                                  const std::vector<int>& object_by_rank) {
  std::vector<Domain> parts;
  for (const Domain& domain : domains) {
    const std::span<int> ranks = std::span(order).subspan(domain.first, domain.size);
    std::map<int, int> first_rank;
    for (const int rank : ranks) first_rank.emplace(object_by_rank[rank], rank);
    std::ranges::stable_sort(ranks, [&](int a, int b) {
      return first_rank[object_by_rank[a]] < first_rank[object_by_rank[b]];
    });
    for (int i = 0; i < domain.size; ++i) {
      if (i == 0 || object_by_rank[ranks[i]] != object_by_rank[ranks[i - 1]]) {
        parts.push_back({domain.first + i, 0});
      }
      ++parts.back().size;
    }
  }
  return parts;
}

// "0-3,8"
std::string format_rank_list(const Hierarchy& hierarchy, const Domain& domain) {
  const auto first = hierarchy.order.begin() + domain.first;
  std::vector<int> ranks(first, first + domain.size);
  std::ranges::sort(ranks);
  std::string text;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const bool has_predecessor = i > 0 && ranks[i - 1] + 1 == ranks[i];
    const bool has_successor = i + 1 < ranks.size() && ranks[i] + 1 == ranks[i + 1];
    if (!has_predecessor || !has_successor) {
      text += format_text("{}{}", has_predecessor ? "-" : i ? "," : "", ranks[i]);
    }
  }
  return text;
}

std::string format_subtree(const Hierarchy& hierarchy, const Domain& outer, std::size_t depth) {
  if (depth == hierarchy.levels.size()) return {};
  const Hierarchy::Level& level = hierarchy.levels[hierarchy.levels.size() - 1 - depth];
  std::string text;
  for (const Domain& domain : level.domains) {
    if (!outer.contains(domain.first)) continue;
    text += format_text("{:{}}{}: rank{} {}\n{}", "", 2 * depth, get_type_name(level.type),
                        domain.size > 1 ? "s" : "", format_rank_list(hierarchy, domain),
                        format_subtree(hierarchy, domain, depth + 1));
  }
  return text;
}

}  // namespace

Hierarchy Hierarchy::make_flat(int rank_count) {
  Hierarchy hierarchy{std::vector<int>(rank_count), {{ObjectType::machine, {{0, rank_count}}}}};
  std::ranges::iota(hierarchy.order, 0);
  return hierarchy;
}

std::vector<ObjectType> parse_hierarchy_types(std::string_view text) {
  if (text == "auto") return {ObjectType::package, ObjectType::numa, ObjectType::l3};
  std::vector<ObjectType> types;
  if (text == "flat") return types;
  for (const std::string& name : os::split_text(text, ", ")) {
    const std::optional<ObjectType> type = find_object_type(name);
    if (!type) {
      fail(ErrorClass::arg,
           "DUNLIN_HIERARCHY names \"{}\"; expected auto, flat, or a list of package, die, numa, "
           "l3, l2, l1 and core",
           name);
    }
    types.push_back(*type);
  }
  return types;
}

Hierarchy group_ranks(const Machine& machine, std::span<const CpuSet> cpus,
                      std::vector<ObjectType> types) {
  // The fewer objects a type has, the larger they are.
  std::ranges::sort(types, [&](ObjectType a, ObjectType b) {
    return std::pair(machine.get_objects(a).size(), a) <
           std::pair(machine.get_objects(b).size(), b);
  });
  Hierarchy hierarchy = Hierarchy::make_flat(static_cast<int>(cpus.size()));
  for (const ObjectType type : types) {
    std::vector<int> object_by_rank;
    for (const CpuSet& set : cpus) {
      object_by_rank.push_back(machine.find_enclosing_object(type, set).value_or(-1));
    }
    const std::vector<Domain>& outer = hierarchy.levels.front().domains;
    std::vector<Domain> parts = split_domains(hierarchy.order, outer, object_by_rank);
    if (parts.size() > outer.size() && parts.size() < cpus.size()) {
      hierarchy.levels.insert(hierarchy.levels.begin(), {type, std::move(parts)});
    }
  }
  return hierarchy;
}

std::string summarize_hierarchy(const Hierarchy& hierarchy) {
  std::string text;
  for (const Hierarchy::Level& level : hierarchy.levels) {
    if (level.type == ObjectType::machine) break;
    text += format_text("{}{} {}", text.empty() ? "" : ", ", level.domains.size(),
                        get_type_name(level.type));
  }
  return text.empty() ? "flat" : text;
}

std::string format_hierarchy_tree(const Hierarchy& hierarchy) {
  return format_subtree(hierarchy, hierarchy.levels.back().domains.front(), 0);
}

}  // namespace dunlin::topo
