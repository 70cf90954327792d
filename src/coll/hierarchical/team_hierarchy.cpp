#include "coll/hierarchical/team_hierarchy.hpp"

#include "coll/team.hpp"

namespace dunlin::coll {

TeamHierarchy::TeamHierarchy(const RankMap& members, Rank rank, Environment& environment)
    : node_map_(environment.node_maps.get_node_map(members, environment.topology)),
      topology_(environment.topology) {
  if (!node_map_->has_shared_node()) return;
  node_ = node_map_->get_node(rank);
  node_ranks_ = node_map_->get_ranks(node_);
  std::vector<Proc> node_procs;
  node_procs.reserve(node_ranks_.size());
  for (const Rank member : node_ranks_) node_procs.push_back(members[member]);
  node_members_ = RankMap(std::move(node_procs));
  local_rank_ = node_members_.find_rank(members[rank]);
}

LevelTeams TeamHierarchy::get_level_teams(Rank root) const {
  const RankMap& leaders = node_map_->get_leaders();
  if (root == all_ranks) return {get_node_team(), 0, {leaders, node_}, all_ranks};
  const int root_node = node_map_->get_node(root);
  const Proc root_proc = node_map_->get_members()[root];
  return {get_node_team(),
          root_node == node_ ? node_members_.find_rank(root_proc) : 0,
          {leaders, node_, root_node, root_proc},
          root_node};
}

LevelTeams TeamHierarchy::get_level_teams(Rank root, const NicLeaders& leaders) const {
  return {get_node_team(),
          leaders.local_leader,
          {leaders.processes, node_},
          root == all_ranks ? all_ranks : node_map_->get_node(root)};
}

const topo::Hierarchy& TeamHierarchy::get_hardware_hierarchy() {
  const std::scoped_lock lock(mutex_);
  if (!hardware_hierarchy_) {
    std::vector<topo::CpuSet> cpus;
    cpus.reserve(node_members_.size());
    for (Rank rank = 0; rank < node_members_.size(); ++rank) {
      cpus.push_back(topo::make_cpu_set(
          topology_.get_local_peer(node_members_[rank]).get_control_block().cpus));
    }
    hardware_hierarchy_ = topology_.build_hierarchy(cpus);
  }
  return *hardware_hierarchy_;
}

}  // namespace dunlin::coll
