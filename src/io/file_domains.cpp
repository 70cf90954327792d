#include "io/file_domains.hpp"

#include <algorithm>
#include <map>

#include "io/tuning.hpp"

namespace dunlin::io {
namespace {

struct NodeAggregators {
  int rank_count = 0;
  std::vector<int> aggregator_indices;
  int visited_rank_count = 0;
  int selected_count = 0;
};

std::map<int, NodeAggregators> count_ranks_by_node(int rank_count, const NodeLookup& get_node) {
  std::map<int, NodeAggregators> nodes;
  for (Rank rank = 0; rank < rank_count; ++rank) ++nodes[get_node(rank)].rank_count;
  return nodes;
}

}  // namespace

// On a striped file a window is one stripe, so that an aggregator's windows are on few targets.
void FileDomains::fit_windows(const FileLayout& layout, Bytes buffer_bytes) {
  const Bytes alignment = std::min(layout.get_alignment(), buffer_bytes);
  const Bytes unit_count = buffer_bytes / alignment;
  const bool is_striped = layout.striping.stripe_count > 1;
  window_bytes = is_striped ? alignment : unit_count * alignment;
  windows_per_aggregator = is_striped ? unit_count : 1;
}

Bytes select_buffer_bytes(const FileLayout& layout) {
  return std::clamp(layout.get_alignment(), tuning::get_params(layout.is_local).buffer_bytes,
                    tuning::max_buffer_bytes);
}

// With a multiple of the stripe count, each aggregator accesses one target. With a divisor, each
// target has one aggregator.
int select_aggregator_count(const FileLayout& layout, int rank_count, const NodeLookup& get_node) {
  const auto node_count = static_cast<int>(count_ranks_by_node(rank_count, get_node).size());
  const int stripe_count = std::max<int>(layout.striping.stripe_count, 1);
  const int count =
      std::min(rank_count, std::max({tuning::min_aggregator_count, node_count, stripe_count,
                                     rank_count / tuning::ranks_per_aggregator}));
  if (count >= stripe_count) return count - count % stripe_count;
  for (int divisor = count; divisor * tuning::max_aggregator_reduction_factor >= count; --divisor) {
    if (stripe_count % divisor == 0) return divisor;
  }
  return count;
}

std::vector<Rank> select_aggregators(int aggregator_count, int rank_count,
                                     const NodeLookup& get_node) {
  std::map<int, NodeAggregators> nodes = count_ranks_by_node(rank_count, get_node);
  for (int index = 0; index < aggregator_count;) {
    for (auto& [id, node] : nodes) {
      if (index < aggregator_count && std::ssize(node.aggregator_indices) < node.rank_count) {
        node.aggregator_indices.push_back(index++);
      }
    }
  }
  std::vector<Rank> aggregators(aggregator_count);
  for (Rank rank = 0; rank < rank_count; ++rank) {
    NodeAggregators& node = nodes[get_node(rank)];
    const int local_rank = node.visited_rank_count++;
    const std::int64_t quota = std::ssize(node.aggregator_indices);
    if (node.selected_count < quota &&
        local_rank == std::int64_t{node.selected_count} * node.rank_count / quota) {
      aggregators[node.aggregator_indices[node.selected_count++]] = rank;
    }
  }
  return aggregators;
}

}  // namespace dunlin::io
