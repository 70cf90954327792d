#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/rank_map.hpp"

namespace dunlin::coll {

class NodeTopology;

// The distribution of a group's ranks over nodes. It is the same on all of them, and immutable.
// Nodes are numbered in the order of their lowest ranks.
class NodeMap {
 public:
  NodeMap(const RankMap& members, NodeTopology& topology);

  const RankMap& get_members() const { return members_; }
  bool is_single_job() const { return is_single_job_; }
  // Whether all ranks are in this job, and some node has several. The rest requires it.
  bool has_shared_node() const { return !node_starts_.empty(); }

  int get_node_count() const { return static_cast<int>(node_starts_.size()) - 1; }
  int get_max_node_size() const { return max_node_size_; }
  // Whether the ranks of each node are consecutive.
  bool has_consecutive_nodes() const { return has_consecutive_nodes_; }
  int get_node(Rank rank) const { return node_by_rank_[rank]; }
  // The ranks of the nodes from `first` to before `end`, sorted by node.
  std::span<const Rank> get_ranks(int first, int end) const {
    return std::span(ranks_in_node_order_)
        .subspan(node_starts_[first], node_starts_[end] - node_starts_[first]);
  }
  std::span<const Rank> get_ranks(int node) const { return get_ranks(node, node + 1); }
  // The process of each node's lowest rank.
  const RankMap& get_leaders() const { return leaders_; }

 private:
  const RankMap members_;
  bool is_single_job_ = false;
  bool has_consecutive_nodes_ = true;
  int max_node_size_ = 0;
  RankMap leaders_;
  std::vector<int> node_by_rank_;
  std::vector<Rank> ranks_in_node_order_;
  std::vector<int> node_starts_;  // in `ranks_in_node_order_`; the last entry is its size
};

// A NodeMap takes 8 bytes a rank, so the communicators, windows and files of one group share it.
class NodeMapCache {
 public:
  std::shared_ptr<const NodeMap> get_node_map(const RankMap& members, NodeTopology& topology);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<const NodeMap>> recent_maps_;  // the most recently created is last
};

}  // namespace dunlin::coll
