#include "coll/node_map.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "coll/environment.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll {

NodeMap::NodeMap(const RankMap& members, NodeTopology& topology) : members_(members) {
  std::map<int, int> node_by_id;
  std::vector<int> node_by_rank(members.size());
  std::vector<Proc> leaders;
  for (Rank rank = 0; rank < members.size(); ++rank) {
    const std::optional<int> id = topology.get_node(members[rank]);
    if (!id) return;
    const auto [entry, is_new] = node_by_id.try_emplace(*id, node_by_id.size());
    if (is_new) leaders.push_back(members[rank]);
    node_by_rank[rank] = entry->second;
  }
  is_single_job_ = true;
  if (std::ssize(leaders) == members.size()) return;

  node_by_rank_ = std::move(node_by_rank);
  has_consecutive_nodes_ = std::ranges::is_sorted(node_by_rank_);
  node_starts_.resize(leaders.size() + 1);
  leaders_ = RankMap(std::move(leaders));
  for (const int node : node_by_rank_) ++node_starts_[node + 1];
  max_node_size_ = std::ranges::max(node_starts_);
  std::partial_sum(node_starts_.begin(), node_starts_.end(), node_starts_.begin());
  std::vector<int> next_positions = node_starts_;
  ranks_in_node_order_.resize(members.size());
  for (Rank rank = 0; rank < members.size(); ++rank) {
    ranks_in_node_order_[next_positions[node_by_rank_[rank]]++] = rank;
  }
}

std::shared_ptr<const NodeMap> NodeMapCache::get_node_map(const RankMap& members,
                                                          NodeTopology& topology) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(recent_maps_, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : recent_maps_) {
    if (auto map = entry.lock(); map && map->get_members() == members) return map;
  }
  // The first entry, usually that of MPI_COMM_WORLD, is never evicted.
  if (recent_maps_.size() == tuning::max_cached_node_maps) {
    recent_maps_.erase(recent_maps_.begin() + 1);
  }
  auto map = std::make_shared<const NodeMap>(members, topology);
  recent_maps_.push_back(map);
  return map;
}

}  // namespace dunlin::coll
