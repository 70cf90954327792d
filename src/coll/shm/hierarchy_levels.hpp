#pragma once

#include <vector>

#include "topo/hierarchy.hpp"

namespace dunlin::coll {

// The domains that contain one rank. Level 0 is the rank alone, and the top level is the node.
// A domain is a range of hierarchy indexes.
struct HierarchyLevels {
  using Domain = topo::Hierarchy::Domain;
  struct Level {
    Domain domain;                   // contains this rank
    std::vector<Domain> subdomains;  // the domains of the next lower level within it
  };

  std::vector<int> local_rank_by_index;  // by hierarchy index
  std::vector<int> index_by_local_rank;  // by local rank
  std::vector<Level> levels;

  HierarchyLevels(const topo::Hierarchy& hierarchy, int local_rank)
      : local_rank_by_index(hierarchy.order), index_by_local_rank(local_rank_by_index.size()) {
    std::vector<Domain> leaf_domains;
    for (int index = 0; index < std::ssize(local_rank_by_index); ++index) {
      index_by_local_rank[local_rank_by_index[index]] = index;
      leaf_domains.push_back({index, 1});
    }
    levels.push_back({leaf_domains[index_by_local_rank[local_rank]], {}});
    const std::vector<Domain>* lower_domains = &leaf_domains;
    for (const topo::Hierarchy::Level& level : hierarchy.levels) {
      Level level_info;
      for (const Domain& domain : level.domains) {
        if (domain.contains(get_index())) level_info.domain = domain;
      }
      for (const Domain& subdomain : *lower_domains) {
        if (level_info.domain.contains(subdomain.first)) level_info.subdomains.push_back(subdomain);
      }
      levels.push_back(std::move(level_info));
      lower_domains = &level.domains;
    }
  }

  int get_index() const { return levels[0].domain.first; }
  int get_top_level() const { return static_cast<int>(levels.size()) - 1; }
  const Level& operator[](int level) const { return levels[level]; }

  // The leader of a domain is the root if the domain contains it, and otherwise its first rank.
  static int get_leader(const Domain& domain, int root_index) {
    return domain.contains(root_index) ? root_index : domain.first;
  }
};

}  // namespace dunlin::coll
