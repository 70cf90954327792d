#include <vector>

#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/node_order_layout.hpp"
#include "coll/p2p/algorithms.hpp"
#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// In a node of n ranks, local rank k mod n has the block of `owners[k]`, and gives it to all
// others.
Task spread_blocks(const CollectiveCall& node_call, const Blocks& all_blocks,
                   std::span<const Rank> owners) {
  for (Bytes first = 0; first < owners.size(); first += node_call.size()) {
    PooledVector<Buffer> blocks(node_call.size());
    for (Bytes i = 0; i < blocks.size() && first + i < owners.size(); ++i)
      blocks[i] = all_blocks[owners[first + i]];
    const Buffer own_block = blocks[node_call.get_rank()];
    co_await p2p::run_allgather_ring(node_call, own_block, std::move(blocks));
  }
}

// The blocks of each node are adjacent in `all_data`.
Task allgather_by_node(const CollectiveCall& call, const NodeLevel& node_level,
                       ConstBuffer local_data, Blocks blocks_by_local_rank,
                       PooledVector<Buffer> blocks_by_node, Buffer all_data,
                       Bytes max_block_bytes) {
  const LevelTeams teams = call.get_team().get_hierarchy().get_level_teams(all_ranks);
  Task node_gather =
      node_level.ticket
          ? shared_memory::run_gather_flat(node_level.ticket->make_nested(), local_data,
                                           std::move(blocks_by_local_rank), max_block_bytes,
                                           teams.node_leader)
          : p2p::run_gather_linear(call.with_subteam(teams.node_team), local_data,
                                   std::move(blocks_by_local_rank), teams.node_leader);
  co_await node_gather;
  if (teams.is_leader()) {
    const Buffer node_block = blocks_by_node[teams.leader_team.get_rank()];
    co_await p2p::run_allgather_bruck(call.with_subteam(teams.leader_team), node_block,
                                      std::move(blocks_by_node));
  }
  co_await node_level.start(call, Kind::bcast, make_bcast_arguments(all_data, teams.node_leader));
}

}  // namespace

// Each leader gathers its node's blocks, exchanges them with the other leaders, and broadcasts all.
// Cost: ceil(log2 N) rounds between nodes, in which each block enters each node once. Unless the
// blocks are adjacent in node order, each rank also holds a packed copy of all.
Task run_allgather(CollectiveCall call, NodeLevel node_level, ConstBuffer local_data,
                   Blocks all_blocks, Bytes max_block_bytes) {
  StagingBuffer staging;  // may be exported, so it must outlive the guard
  std::optional<CallGuard> guard;
  co_await node_level.begin_call(guard);
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  if (call.get_signature().kind == Kind::allgather &&
      hierarchy.get_node_map().has_consecutive_nodes()) {
    const auto join_blocks = [&](Rank first, Count block_count) {
      return all_blocks[first].slice(0, block_count * all_blocks[0].count);
    };
    PooledVector<Buffer> blocks_by_node(
        hierarchy.get_node_team().get_rank() == 0 ? hierarchy.get_node_count() : 0);
    for (int node = 0; node < std::ssize(blocks_by_node); ++node) {
      const std::span<const Rank> ranks = hierarchy.get_ranks_of_node(node);
      blocks_by_node[node] = join_blocks(ranks.front(), std::ssize(ranks));
    }
    co_await allgather_by_node(
        call, node_level, local_data, all_blocks[hierarchy.get_node_ranks().front()],
        std::move(blocks_by_node), join_blocks(0, call.size()), max_block_bytes);
    co_return;
  }
  const Bytes total_bytes = all_blocks.count_bytes(call.size());
  std::byte* const packed = staging.reserve(total_bytes + 1);
  NodeOrderLayout layout(hierarchy, all_blocks, packed);
  co_await allgather_by_node(call, node_level, local_data, std::move(layout.by_local_rank),
                             std::move(layout.by_node), make_byte_buffer(packed, total_bytes),
                             max_block_bytes);
  for_each_packed_block(hierarchy, all_blocks, packed,
                        [](const Buffer& block, auto bytes) { unpack(block, 0, bytes); });
}

// In round d, each rank sends its block to its partner on the node d after its own. Meanwhile each
// node spreads the blocks that it received in the previous round. Cost: N rounds, in which each
// block enters each node once, and no extra copy. All ranks send.
Task run_allgather_multi_leader(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks) {
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const CollectiveCall node_call = call.with_subteam(hierarchy.get_node_team());
  copy_local_block(local_data, all_blocks[call.get_rank()]);
  for (int distance = 1; distance <= hierarchy.get_node_count(); ++distance) {
    PooledVector<ReceiveAwaiter> pending_receives;
    SendAwaiter pending_send;
    if (distance < hierarchy.get_node_count()) {
      const std::span<const Rank> owners =
          hierarchy.get_ranks_of_node(hierarchy.get_node_after(-distance));
      for (Bytes i = node_call.get_rank(); i < owners.size(); i += node_call.size()) {
        pending_receives.push_back(call.receive(owners[i], all_blocks[owners[i]]));
      }
      pending_send = call.send(hierarchy.get_partner(hierarchy.get_node_after(distance)),
                               all_blocks[call.get_rank()]);
    }
    co_await spread_blocks(node_call, all_blocks,
                           hierarchy.get_ranks_of_node(hierarchy.get_node_after(1 - distance)));
    for (ReceiveAwaiter& pending_receive : pending_receives) co_await pending_receive;
    co_await pending_send;
  }
}

}  // namespace dunlin::coll::hierarchical
