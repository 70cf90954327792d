// All blocks from one node to another travel in one message.
// Cost: N - 1 messages from each node, two exchanges within it, and four extra copies.
#include <algorithm>
#include <vector>

#include "coll/hierarchical/aggregators.hpp"
#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// The bytes that go to a rank, or come from it.
struct PeerBlock {
  Rank rank;
  std::span<std::byte> bytes;

  Buffer get_buffer() const { return make_byte_buffer(bytes.data(), bytes.size()); }
};

// This rank must be in both lists or in neither.
Task exchange_blocks(const CollectiveCall& call, std::span<const PeerBlock> sends,
                     std::span<const PeerBlock> receives) {
  PooledVector<ReceiveAwaiter> pending_receives;
  PooledVector<SendAwaiter> pending_sends;
  for (const PeerBlock& block : receives) {
    if (block.rank != call.get_rank())
      pending_receives.push_back(call.receive(block.rank, block.get_buffer()));
  }
  for (const PeerBlock& block : sends) {
    if (block.rank != call.get_rank()) {
      pending_sends.push_back(call.send(block.rank, block.get_buffer()));
    } else {
      std::ranges::copy(block.bytes,
                        std::ranges::find(receives, block.rank, &PeerBlock::rank)->bytes.begin());
    }
  }
  for (ReceiveAwaiter& pending_receive : pending_receives) co_await pending_receive;
  for (SendAwaiter& pending_send : pending_sends) co_await pending_send;
}

class TwoLevelAlltoall {
 public:
  TwoLevelAlltoall(const CollectiveCall& call, Bytes block_bytes)
      : hierarchy_(call.get_team().get_hierarchy()),
        local_ranks_(hierarchy_.get_node_ranks()),
        node_size_(static_cast<int>(local_ranks_.size())),
        block_bytes_(block_bytes) {
    std::byte* position = own_memory_.reserve(call.size() * block_bytes + 1);
    const Aggregators aggregators(local_ranks_, hierarchy_.get_node_count());
    for (int aggregator = 0; aggregator < aggregators.size(); ++aggregator) {
      const Bytes size = count_remote_ranks(aggregator) * block_bytes;
      by_aggregator.push_back({aggregators[aggregator], {position, size}});
      position += size;
    }
    const std::optional<int> own_index =
        aggregators.find_index(hierarchy_.get_node_team().get_rank());
    if (!own_index) return;

    const Bytes row_bytes = by_aggregator[*own_index].bytes.size();
    std::byte* rows = aggregator_memory_.reserve(3 * node_size_ * row_bytes + 1);
    for (const Rank rank : local_ranks_) {
      by_local_rank.push_back({rank, {rows, row_bytes}});
      rows += row_bytes;
    }
    for (int index = *own_index; index < hierarchy_.get_node_count(); index += node_size_) {
      const std::span<const Rank> ranks = get_peer_ranks(index);
      const Rank aggregator = Aggregators(ranks, hierarchy_.get_node_count())[index];
      const Bytes size = node_size_ * ranks.size() * block_bytes;
      to_nodes.push_back({aggregator, {rows, size}});
      from_nodes.push_back({aggregator, {rows + size, size}});
      rows += 2 * size;
    }
  }

  // Calls `visit(rank, bytes)` for each rank of the team and its block in `by_aggregator`.
  void for_each_block(auto visit) const {
    for (int aggregator = 0; aggregator < std::ssize(by_aggregator); ++aggregator) {
      std::byte* position = by_aggregator[aggregator].bytes.data();
      for (int index = aggregator; index < hierarchy_.get_node_count(); index += node_size_) {
        for (const Rank rank : get_peer_ranks(index)) {
          visit(rank, std::span(position, block_bytes_));
          position += block_bytes_;
        }
      }
    }
  }

  // A message between nodes is ordered by source, and then by destination.
  void fill_messages() const {
    Bytes offset = 0;
    for (const PeerBlock& message : to_nodes) {
      const Bytes size = message.bytes.size() / node_size_;
      for (int source = 0; source < node_size_; ++source) {
        copy_bytes(message.bytes.data() + source * size,
                   by_local_rank[source].bytes.data() + offset, size);
      }
      offset += size;
    }
  }
  void distribute_messages() const {
    Bytes offset = 0;
    for (const PeerBlock& message : from_nodes) {
      for (Bytes read_bytes = 0; read_bytes < message.bytes.size(); offset += block_bytes_) {
        for (const PeerBlock& destination : by_local_rank) {
          copy_bytes(destination.bytes.data() + offset, &message.bytes[read_bytes], block_bytes_);
          read_bytes += block_bytes_;
        }
      }
    }
  }

  std::vector<PeerBlock> by_aggregator;  // this rank's blocks
  // These are empty unless this rank is an aggregator.
  std::vector<PeerBlock> by_local_rank;
  std::vector<PeerBlock> to_nodes;
  std::vector<PeerBlock> from_nodes;

 private:
  // Two nodes have the same index for each other, so their aggregators use corresponding NICs.
  std::span<const Rank> get_peer_ranks(int index) const {
    const int node_count = hierarchy_.get_node_count();
    return hierarchy_.get_ranks_of_node((index + node_count - hierarchy_.get_node_index()) %
                                        node_count);
  }
  Bytes count_remote_ranks(int aggregator) const {
    Bytes rank_count = 0;
    for (int index = aggregator; index < hierarchy_.get_node_count(); index += node_size_) {
      rank_count += get_peer_ranks(index).size();
    }
    return rank_count;
  }

  const TeamHierarchy& hierarchy_;
  const std::span<const Rank> local_ranks_;
  const int node_size_;
  const Bytes block_bytes_;
  StagingBuffer own_memory_;
  StagingBuffer aggregator_memory_;
};

}  // namespace

Task run_alltoall(CollectiveCall call, Blocks send_blocks, Blocks receive_blocks) {
  const TwoLevelAlltoall plan(call, receive_blocks[0].size());
  plan.for_each_block(
      [&](Rank rank, std::span<std::byte> bytes) { pack(send_blocks[rank], 0, bytes); });
  co_await exchange_blocks(call, plan.by_aggregator, plan.by_local_rank);
  plan.fill_messages();
  co_await exchange_blocks(call, plan.to_nodes, plan.from_nodes);
  plan.distribute_messages();
  co_await exchange_blocks(call, plan.by_local_rank, plan.by_aggregator);
  plan.for_each_block(
      [&](Rank rank, std::span<std::byte> bytes) { unpack(receive_blocks[rank], 0, bytes); });
}

}  // namespace dunlin::coll::hierarchical
