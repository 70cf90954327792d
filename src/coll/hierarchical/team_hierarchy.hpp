#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "coll/environment.hpp"
#include "coll/subteam.hpp"

namespace dunlin::coll {

// The two levels of one rooted or unrooted call.
struct LevelTeams {
  Subteam node_team;
  Rank node_leader;  // in `node_team`
  // One rank of each node, in node order. Only the leaders may communicate on it.
  Subteam leader_team;
  Rank leader_root;  // in `leader_team`, or `all_ranks`

  bool is_leader() const { return node_team.get_rank() == node_leader; }
};

// This rank's view of a team's NodeMap, and of the hardware of its node. It is computed without
// communication, so a team shares it with its branches, such as its persistent requests.
class TeamHierarchy {
 public:
  TeamHierarchy(const RankMap& members, Rank rank, Environment& environment);

  const NodeMap& get_node_map() const { return *node_map_; }
  bool is_single_job() const { return node_map_->is_single_job(); }
  // Whether all ranks are in this job, and some node has several. The rest requires it.
  bool has_shared_node() const { return !node_ranks_.empty(); }

  bool is_single_node() const { return has_shared_node() && get_node_count() == 1; }
  bool has_two_levels() const { return has_shared_node() && get_node_count() > 1; }
  // The team's ranks on this node, and their processes.
  std::span<const Rank> get_node_ranks() const { return node_ranks_; }
  const RankMap& get_node_members() const { return node_members_; }
  Subteam get_node_team() const { return {node_members_, local_rank_}; }
  // The leader of a node is `root` if it is there, which saves a copy, and otherwise the node's
  // lowest rank. `root` may be `all_ranks`. Requires several nodes.
  LevelTeams get_level_teams(Rank root) const;
  // The same with other leaders, whatever `root` is.
  LevelTeams get_level_teams(Rank root, const NicLeaders& leaders) const;

  int get_node_count() const { return node_map_->get_node_count(); }
  int get_node_index() const { return node_; }
  // The node `distance` after this one, cyclically. `distance` may be negative, down to minus the
  // count.
  int get_node_after(int distance) const {
    return (node_ + distance + get_node_count()) % get_node_count();
  }
  // The rank of `node` that has this rank's local rank, modulo the size of that node.
  Rank get_partner(int node) const {
    const std::span<const Rank> ranks = get_ranks_of_node(node);
    return ranks[local_rank_ % ranks.size()];
  }
  std::span<const Rank> get_ranks_of_node(int node) const { return node_map_->get_ranks(node); }

  // Groups the ranks of this node by their CPU bindings. All of them must have initialized.
  const topo::Hierarchy& get_hardware_hierarchy();

 private:
  const std::shared_ptr<const NodeMap> node_map_;
  NodeTopology& topology_;
  int node_ = 0;
  Rank local_rank_ = 0;
  std::span<const Rank> node_ranks_;
  RankMap node_members_;

  std::mutex mutex_;  // branches may set up on different threads
  std::optional<topo::Hierarchy> hardware_hierarchy_;
};

}  // namespace dunlin::coll
