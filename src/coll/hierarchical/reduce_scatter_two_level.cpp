#include <algorithm>
#include <vector>

#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/node_order_layout.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// In a node of n ranks, local rank k mod n reduces the block of `owners[k]`, and sends it there.
// The block of this rank goes to `own_sum` instead.
Task reduce_blocks_of_node(const CollectiveCall& call, const Blocks& input_blocks,
                           std::span<const Rank> owners, Buffer own_sum,
                           const Reduction& reduction) {
  const CollectiveCall node_call =
      call.with_subteam(call.get_team().get_hierarchy().get_node_team());
  StagingBuffer staging;
  for (Bytes first = 0; first < owners.size(); first += node_call.size()) {
    const std::span<const Rank> batch =
        owners.subspan(first, std::min<Bytes>(node_call.size(), owners.size() - first));
    PooledVector<Buffer> blocks(node_call.size());
    std::ranges::transform(batch, blocks.begin(), [&](Rank owner) { return input_blocks[owner]; });
    const Rank owner =
        node_call.get_rank() < std::ssize(batch) ? batch[node_call.get_rank()] : proc_null;
    const Bytes size = blocks[node_call.get_rank()].size();
    const Buffer sum =
        owner == call.get_rank() ? own_sum : make_byte_buffer(staging.reserve(size + 1), size);
    co_await p2p::run_reduce_scatter_pairwise(node_call, std::move(blocks), sum, reduction);
    if (owner != proc_null && owner != call.get_rank()) co_await call.send(owner, sum);
  }
}

}  // namespace

// In round d, each node reduces the blocks of the node d after it, and sends them to their owners.
// Cost: N rounds, in which a rank receives one block from each other node. All ranks send.
Task run_reduce_scatter(CollectiveCall call, Blocks input_blocks, Buffer output,
                        Reduction reduction) {
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const Bytes size = output.size();
  StagingBuffer staging;
  std::byte* const sum = staging.reserve(2 * size + 1);
  for (int distance = 0; distance < hierarchy.get_node_count(); ++distance) {
    ReceiveAwaiter pending_receive;
    if (distance > 0) {
      pending_receive = call.receive(hierarchy.get_partner(hierarchy.get_node_after(-distance)),
                                     make_byte_buffer(sum + size, size));
    }
    co_await reduce_blocks_of_node(call, input_blocks,
                                   hierarchy.get_ranks_of_node(hierarchy.get_node_after(distance)),
                                   make_byte_buffer(sum, size), reduction);
    co_await pending_receive;
    if (distance > 0 && size > 0) reduction.combine(sum, sum + size, sum, size);
  }
  unpack(output, 0, {sum, size});
}

// Each leader reduces its node's vectors, takes part in a reduce-scatter of the nodes' blocks, and
// scatters the result. Cost: ceil(log2 N) rounds between nodes, with one vector in all.
Task run_reduce_scatter_by_leaders(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                   Buffer output, Reduction reduction) {
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const LevelTeams teams = hierarchy.get_level_teams(all_ranks);
  const CollectiveCall node_call = call.with_subteam(teams.node_team);
  const bool is_reordered = !hierarchy.get_node_map().has_consecutive_nodes();
  const Bytes size = input.size();
  PooledBuffer memory;
  std::byte* const sum = is_reordered || teams.is_leader() ? memory.reserve(size + 1) : nullptr;
  if (is_reordered) {
    for_each_packed_block(hierarchy, input_blocks, sum,
                          [](const Buffer& block, auto bytes) { pack(block, 0, bytes); });
    input = make_byte_buffer(sum, size);
  }
  co_await p2p::run_reduce_knomial(node_call, input, make_byte_buffer(sum, size), reduction,
                                   teams.node_leader);
  Blocks blocks_by_local_rank;
  if (teams.is_leader()) {
    NodeOrderLayout layout(hierarchy, input_blocks, sum);
    const Buffer node_block = layout.by_node[hierarchy.get_node_index()];
    co_await p2p::run_reduce_scatter_bruck(call.with_subteam(teams.leader_team),
                                           std::move(layout.by_node), node_block, reduction);
    blocks_by_local_rank = std::move(layout.by_local_rank);
  }
  co_await p2p::run_scatter_linear(node_call, std::move(blocks_by_local_rank), output,
                                   teams.node_leader);
}

// An allreduce of the entire vector, of which each rank keeps its block.
// Cost: that of the allreduce.
Task run_reduce_scatter_by_allreduce(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                     Buffer output, Reduction reduction) {
  StagingBuffer staging;
  const Buffer sum = make_byte_buffer(staging.reserve(input.size() + 1), input.size());
  co_await run_reduce(call, {}, input, sum, reduction, all_ranks);
  const Bytes offset = input_blocks.count_bytes(call.get_rank());
  unpack(output, 0, {sum.data() + offset, output.size()});
}

}  // namespace dunlin::coll::hierarchical
