#include "coll/selection/rule_table.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "coll/selection/algorithms.hpp"
#include "coll/selection/select.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll {
namespace {

// The predicates of the table. Each is evaluated only if its rule's algorithm is applicable.

// The size of the data, or of the largest block, times the number of ranks.
Bytes get_total_bytes(const Invocation& invocation) {
  return invocation.arguments.bytes * invocation.call.size();
}

template <int rank_count>
bool has_at_most_ranks(const Invocation& invocation) {
  return invocation.call.size() <= rank_count;
}

bool has_one_level(const Invocation& invocation) {
  return invocation.shape->get_levels().get_top_level() <= 1;
}

bool is_small_reduce(const Invocation& invocation) {
  return has_one_level(invocation) &&
         get_total_bytes(invocation) <= (invocation.shape->is_oversubscribed()
                                             ? tuning::max_oversubscribed_flat_reduce_bytes
                                             : tuning::max_flat_reduce_bytes);
}

bool is_order_sensitive_before_setup(const Invocation& invocation) {
  return !invocation.shape && invocation.call.size() > 2 &&
         is_order_sensitive(*invocation.arguments.reduction);
}

bool is_small_allreduce(const Invocation& invocation) {
  if (!has_one_level(invocation)) return false;
  if (invocation.shape->is_oversubscribed()) {
    return get_total_bytes(invocation) <= tuning::max_oversubscribed_flat_allreduce_bytes;
  }
  return invocation.call.size() <= tuning::max_flat_allreduce_ranks &&
         get_total_bytes(invocation) <= tuning::max_flat_allreduce_bytes;
}

bool is_medium_oversubscribed_allreduce(const Invocation& invocation) {
  return invocation.shape->is_oversubscribed() && has_one_level(invocation) &&
         get_total_bytes(invocation) <= tuning::max_shared_result_bytes;
}

bool is_ring_faster(const Invocation& invocation, Bytes vector_bytes) {
  const ShmShape& shape = *invocation.shape;
  return shape.is_oversubscribed() && !shape.get_capabilities().can_map &&
         has_one_level(invocation) &&
         vector_bytes >=
             std::min(shape.size() * tuning::min_ring_segment_bytes, tuning::min_ring_total_bytes);
}

bool is_large_oversubscribed_reduce(const Invocation& invocation) {
  return is_ring_faster(invocation, invocation.arguments.bytes);
}

// Whether a staging buffer holds a useful part of a block for each rank.
bool has_useful_chunks(const Invocation& invocation) {
  const Bytes chunk_bytes = shared_memory::get_max_per_rank_bytes(*invocation.shape);
  return chunk_bytes >= tuning::min_flat_chunk_bytes ||
         invocation.arguments.bytes <= tuning::max_small_chunk_steps * chunk_bytes;
}

bool is_large_oversubscribed_reduce_scatter(const Invocation& invocation) {
  const Bytes vector_bytes = get_total_bytes(invocation);
  return vector_bytes * invocation.call.size() >= tuning::min_ring_reduce_scatter_bytes &&
         is_ring_faster(invocation, vector_bytes) && algorithms::fits_element_per_rank(invocation);
}

bool is_small_scan(const Invocation& invocation) {
  const int rank_count = invocation.call.size();
  const Bytes max_bytes =
      rank_count <= tuning::max_short_scan_ranks || invocation.shape->is_oversubscribed()
          ? tuning::max_short_or_oversubscribed_flat_scan_bytes
          : tuning::max_flat_scan_bytes;
  return rank_count <= tuning::max_flat_scan_ranks && get_total_bytes(invocation) <= max_bytes;
}

bool is_large_scan(const Invocation& invocation) {
  const int latency_steps = invocation.shape->is_oversubscribed() ? 1 : invocation.call.size();
  return invocation.arguments.bytes >= latency_steps * tuning::min_chain_bytes_per_rank;
}

bool is_oversubscribed(const Invocation& invocation) {
  return invocation.shape->is_oversubscribed() && invocation.call.size() > 2;
}

bool overflows_oversubscribed_buffer(const Invocation& invocation) {
  return is_oversubscribed(invocation) &&
         invocation.arguments.bytes * (invocation.call.size() - 1) >
             invocation.shape->get_max_publish_bytes();
}

bool has_many_cores(const Invocation& invocation) {
  return invocation.call.size() >= tuning::min_logarithmic_exchange_ranks &&
         invocation.scopes.contains(Scope::shared_memory) && !invocation.shape->is_oversubscribed();
}

bool has_tiny_blocks_on_many_cores(const Invocation& invocation) {
  return invocation.arguments.bytes <= tuning::max_logarithmic_exchange_block_bytes &&
         has_many_cores(invocation);
}

bool has_small_blocks_on_many_cores(const Invocation& invocation) {
  return invocation.arguments.bytes <= tuning::max_logarithmic_reduction_block_bytes &&
         has_many_cores(invocation);
}

bool is_large_pair_copy(const Invocation& invocation) {
  if (!invocation.scopes.contains(Scope::shared_memory) || !algorithms::is_pair(invocation)) {
    return false;
  }
  const SingleCopyCapabilities& capabilities = invocation.shape->get_capabilities();
  return capabilities.prefers_cma && !capabilities.can_map &&
         invocation.arguments.bytes >= tuning::min_pair_cma_bytes;
}

bool is_medium_or_large_pair_bcast(const Invocation& invocation) {
  const Bytes bytes = invocation.arguments.bytes;
  return (bytes >= tuning::min_pair_bcast_bytes && bytes <= tuning::max_pair_bcast_bytes) ||
         is_large_pair_copy(invocation);
}

bool is_latency_bound(const Invocation& invocation) {
  return invocation.level != Level::node_messages && invocation.call.size() > 3 &&
         invocation.arguments.bytes <= tuning::max_low_latency_bytes;
}

bool is_latency_bound_on_few_ranks(const Invocation& invocation) {
  return invocation.call.size() > 2 &&
         invocation.call.size() < tuning::min_radix_4_allreduce_ranks &&
         invocation.arguments.bytes <= tuning::max_low_latency_bytes;
}

bool is_bandwidth_bound(const Invocation& invocation) {
  return invocation.call.size() > 2 && invocation.arguments.bytes >= tuning::min_double_tree_bytes;
}

bool has_aggregated_blocks(const Invocation& invocation) {
  return invocation.arguments.bytes <=
         hierarchical::get_max_gathered_block_bytes(invocation.call.size());
}

bool has_many_small_blocks(const Invocation& invocation) {
  return invocation.call.size() >= tuning::min_binomial_gather_ranks &&
         invocation.arguments.bytes <= tuning::max_binomial_block_bytes;
}

// A round of a ring costs more than an extra copy of a small block.
bool is_extra_copy_cheap(const Invocation& invocation, Bytes total_bytes) {
  return total_bytes <= std::clamp(invocation.call.size() * tuning::max_bruck_block_bytes,
                                   tuning::max_small_allgather_bytes,
                                   tuning::max_copied_vector_bytes);
}

bool has_small_allgather_blocks(const Invocation& invocation) {
  return is_extra_copy_cheap(invocation, invocation.kind == Kind::allgatherv
                                             ? invocation.call.get_signature().bytes
                                             : get_total_bytes(invocation));
}

// Only a leader copies blocks that are adjacent in node order.
bool is_small_two_level_allgather(const Invocation& invocation) {
  if (invocation.kind == Kind::allgather &&
      algorithms::get_node_map(invocation).has_consecutive_nodes() &&
      invocation.arguments.bytes <= tuning::max_bruck_block_bytes) {
    return true;
  }
  return has_small_allgather_blocks(invocation);
}

bool has_small_reduce_scatter_blocks(const Invocation& invocation) {
  return invocation.call.size() > 3 &&
         is_extra_copy_cheap(invocation, invocation.arguments.input.size());
}

bool is_small_allgather(const Invocation& invocation) {
  return invocation.call.size() >= tuning::min_bruck_allgather_ranks &&
         has_small_allgather_blocks(invocation);
}

// Each node sends one message to each other, and Bruck's algorithm one from each rank in each
// round.
bool is_worth_aggregating(const Invocation& invocation) {
  const int rank_count = invocation.call.size();
  const Bytes node_count = invocation.call.get_team().get_hierarchy().get_node_count();
  const Bytes max_bytes =
      std::max(tuning::max_bruck_alltoall_block_bytes,
               hierarchical::get_max_exchanged_block_bytes(invocation.call.get_team()));
  return invocation.arguments.bytes <= max_bytes &&
         node_count * node_count <= Bytes{tuning::max_messages_per_aggregator} * rank_count;
}

bool is_small_alltoall(const Invocation& invocation) {
  return invocation.call.size() >= tuning::min_bruck_alltoall_ranks &&
         invocation.arguments.bytes <= tuning::max_bruck_alltoall_block_bytes;
}

bool is_large_allreduce(const Invocation& invocation) {
  return invocation.arguments.bytes > tuning::max_recursive_doubling_bytes;
}

// Rabenseifner's algorithm first sends the entire data of the ranks beyond a power of two.
bool is_large_uneven_allreduce(const Invocation& invocation) {
  return is_large_allreduce(invocation) && !std::has_single_bit<unsigned>(invocation.call.size());
}

bool spans_few_small_nodes(const Invocation& invocation) {
  if (!algorithms::has_two_levels(invocation)) return false;
  const NodeMap& nodes = algorithms::get_node_map(invocation);
  return nodes.has_consecutive_nodes() && nodes.get_node_count() <= tuning::max_short_scan_ranks &&
         invocation.call.size() <= tuning::max_few_node_linear_scan_ranks;
}

// Whether the P - 1 hops of a linear scan cost less than sending the data in each further round.
bool is_bandwidth_bound_scan(const Invocation& invocation) {
  const Bytes hop_count = invocation.call.size() - 1;
  return invocation.arguments.bytes * (std::bit_width(hop_count) - 1) >=
         (hop_count - 1) * tuning::min_scan_segment_bytes;
}

bool is_small_reduce_scatter(const Invocation& invocation) {
  return invocation.call.size() > 2 &&
         invocation.arguments.input.size() <= tuning::max_reduce_scatter_by_allreduce_bytes;
}

class KindSet {
 public:
  constexpr KindSet(Kind kind) : bits_(1U << static_cast<int>(kind)) {}
  constexpr KindSet(Kind first, Kind second)
      : bits_(KindSet(first).bits_ | KindSet(second).bits_) {}
  constexpr bool contains(Kind kind) const { return (bits_ & KindSet(kind).bits_) != 0; }

 private:
  std::uint32_t bits_;
};

struct Row {
  KindSet kinds;
  const Algorithm& algorithm;
  Predicate is_preferred = nullptr;
};

using namespace algorithms;

constexpr KindSet gathers{Kind::gather, Kind::gatherv};
constexpr KindSet scatters{Kind::scatter, Kind::scatterv};
constexpr KindSet allgathers{Kind::allgather, Kind::allgatherv};
constexpr KindSet alltoalls{Kind::alltoall, Kind::alltoallv};
constexpr KindSet reductions{Kind::reduce, Kind::allreduce};
constexpr KindSet scans{Kind::scan, Kind::exscan};

// The rows of a collective are tried from top to bottom.
constexpr auto rule_table = std::to_array<Row>({
    {Kind::barrier, barrier_flat, has_at_most_ranks<2>},
    {Kind::barrier, barrier_flat, is_small_allreduce},
    {Kind::barrier, barrier_tree},
    {Kind::barrier, barrier_two_level<with_context>},
    {Kind::barrier, barrier_two_level<without_context>},
    {Kind::barrier, barrier_dissemination},
    {Kind::barrier, barrier_intercomm},

    {Kind::bcast, bcast_pair_message, is_medium_or_large_pair_bcast},
    {Kind::bcast, bcast_flat, has_one_level},
    {Kind::bcast, bcast_tree},
    {Kind::bcast, bcast_two_level<with_context>},
    {Kind::bcast, bcast_two_level<without_context>},
    {Kind::bcast, bcast_double_tree, is_bandwidth_bound},
    {Kind::bcast, bcast_knomial, is_latency_bound},
    {Kind::bcast, bcast_binomial},
    {Kind::bcast, bcast_intercomm},

    {Kind::gather, gather_pair_message, is_large_pair_copy},
    {Kind::gather, gather_flat},
    {gathers, gather_two_level, has_aggregated_blocks},
    {Kind::gather, gather_binomial, has_many_small_blocks},
    {gathers, gather_linear},
    {gathers, gather_intercomm},

    {Kind::scatter, scatter_pair_message, is_large_pair_copy},
    {Kind::scatter, scatter_packed, overflows_oversubscribed_buffer},
    {Kind::scatter, scatter_flat, has_useful_chunks},
    {scatters, scatter_two_level, has_aggregated_blocks},
    {Kind::scatter, scatter_binomial, has_many_small_blocks},
    {scatters, scatter_linear},
    {scatters, scatter_intercomm},

    {allgathers, allgather_ring, is_large_pair_copy},
    {Kind::allgather, allgather_bruck, has_tiny_blocks_on_many_cores},
    {allgathers, gather_flat},
    {allgathers, allgather_two_level<with_context>, is_small_two_level_allgather},
    {allgathers, allgather_two_level<without_context>, is_small_two_level_allgather},
    {allgathers, allgather_bruck, is_small_allgather},
    {allgathers, allgather_multi_leader},
    {allgathers, allgather_ring},
    {allgathers, allgather_intercomm},

    {Kind::alltoall, alltoall_scattered, is_large_pair_copy},
    {Kind::alltoall, alltoall_packed, overflows_oversubscribed_buffer},
    {Kind::alltoallv, alltoall_packed, is_oversubscribed},
    {Kind::alltoall, alltoall_bruck, has_tiny_blocks_on_many_cores},
    {Kind::alltoall, alltoall_flat, has_useful_chunks},
    {Kind::alltoall, alltoall_two_level, is_worth_aggregating},
    {Kind::alltoall, alltoall_bruck, is_small_alltoall},
    {Kind::alltoall, alltoall_scattered},
    {Kind::alltoallv, alltoallv_two_level},
    {Kind::alltoallv, alltoallv_scattered},
    {alltoalls, alltoall_pairwise},
    {alltoalls, alltoall_intercomm},

    {Kind::reduce, reduce_flat, has_at_most_ranks<3>},
    {Kind::allreduce, reduce_flat, has_at_most_ranks<2>},
    {reductions, reduce_ring, is_large_oversubscribed_reduce},
    {Kind::reduce, reduce_flat, is_small_reduce},
    {Kind::allreduce, reduce_flat, is_small_allreduce},
    {Kind::allreduce, allreduce_shared_result, is_medium_oversubscribed_allreduce},
    {reductions, reduce_tree},
    {reductions, reduce_two_level<with_context>},
    {reductions, reduce_local_copy},
    {Kind::reduce, reduce_linear, is_order_sensitive_before_setup},
    {reductions, reduce_two_level<without_context>},
    {Kind::reduce, reduce_double_tree, is_bandwidth_bound},
    {Kind::reduce, reduce_knomial, is_latency_bound},
    {Kind::reduce, reduce_binomial},
    {Kind::allreduce, allreduce_knomial, is_latency_bound_on_few_ranks},
    {Kind::allreduce, allreduce_bruck, is_large_uneven_allreduce},
    {Kind::allreduce, allreduce_rabenseifner, is_large_allreduce},
    {Kind::allreduce, allreduce_recursive_doubling},
    {Kind::reduce, reduce_intercomm},
    {Kind::allreduce, allreduce_intercomm},

    {scans, scan_flat, has_at_most_ranks<2>},
    {scans, scan_flat, is_small_scan},
    {scans, scan_chain, is_large_scan},
    {scans, scan_linear, has_at_most_ranks<tuning::max_short_scan_ranks>},
    {scans, scan_linear, is_bandwidth_bound_scan},
    {scans, scan_linear, spans_few_small_nodes},
    {scans, scan_two_level},
    {scans, scan_recursive_doubling},

    {Kind::reduce_scatter, reduce_scatter_ring, is_large_oversubscribed_reduce_scatter},
    {Kind::reduce_scatter, reduce_scatter_bruck, has_small_blocks_on_many_cores},
    {Kind::reduce_scatter, reduce_scatter_allreduce, has_tiny_blocks_on_many_cores},
    {Kind::reduce_scatter, reduce_scatter_flat, has_useful_chunks},
    {Kind::reduce_scatter, reduce_scatter_two_level_allreduce, is_small_reduce_scatter},
    {Kind::reduce_scatter, reduce_scatter_two_level_bruck, has_small_reduce_scatter_blocks},
    {Kind::reduce_scatter, reduce_scatter_two_level},
    {Kind::reduce_scatter, reduce_scatter_allreduce, is_small_reduce_scatter},
    {Kind::reduce_scatter, reduce_scatter_bruck, has_small_reduce_scatter_blocks},
    {Kind::reduce_scatter, reduce_scatter_pairwise},
    {Kind::reduce_scatter, reduce_scatter_intercomm},

    {Kind::neighbor, neighbor_cartesian},
    {Kind::neighbor, neighbor_linear},
});

// The rows of one collective.
struct RuleList {
  std::array<Rule, 16> rules{};
  std::size_t size = 0;
  ScopeSet scopes;
};

constexpr auto rules_by_kind = [] {
  std::array<RuleList, kind_count> lists{};
  for (std::size_t index = 0; index < kind_count; ++index) {
    RuleList& list = lists[index];
    for (const Row& row : rule_table) {
      if (!row.kinds.contains(static_cast<Kind>(index))) continue;
      list.rules.at(list.size++) = {&row.algorithm, row.is_preferred};
      list.scopes.add(row.algorithm.scope);
    }
  }
  return lists;
}();

}  // namespace

std::span<const Rule> get_rules(Kind kind) {
  const RuleList& list = rules_by_kind[to_index(kind)];
  return {list.rules.data(), list.size};
}

bool has_shared_memory_rule(Kind kind) {
  return rules_by_kind[to_index(kind)].scopes.contains(Scope::shared_memory);
}

const Algorithm& select_default_algorithm(const Invocation& invocation) {
  for (const Rule& rule : get_rules(invocation.kind)) {
    if (rule.algorithm->can_run(invocation) &&
        (!rule.is_preferred || rule.is_preferred(invocation))) {
      return *rule.algorithm;
    }
  }
  fail(ErrorClass::comm, "{} is not defined on this kind of communicator",
       get_collective_name(invocation.kind));
}

}  // namespace dunlin::coll
