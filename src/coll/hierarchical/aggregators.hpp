#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "base/types.hpp"

namespace dunlin::coll::hierarchical {

// The ranks of a node that exchange its data with other nodes, in an alltoall. They take the peer
// nodes in turn, and are evenly spaced, so that they use all NICs.
class Aggregators {
 public:
  Aggregators(std::span<const Rank> node_ranks, int peer_count)
      : node_ranks_(node_ranks), count_(std::min(get_node_size(), peer_count)) {}

  int size() const { return count_; }
  // The rank of an aggregator, or of the aggregator of a peer.
  Rank operator[](int index) const { return node_ranks_[get_local_rank(index % count_)]; }
  std::optional<int> find_index(Rank local_rank) const {
    const auto index =
        static_cast<int>(divide_round_up(static_cast<Bytes>(local_rank) * count_, get_node_size()));
    return get_local_rank(index) == local_rank ? std::optional(index) : std::nullopt;
  }

 private:
  int get_node_size() const { return static_cast<int>(node_ranks_.size()); }
  Count get_local_rank(int index) const { return Count{index} * get_node_size() / count_; }

  std::span<const Rank> node_ranks_;
  int count_;
};

}  // namespace dunlin::coll::hierarchical
