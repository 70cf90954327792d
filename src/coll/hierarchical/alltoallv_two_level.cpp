// All small blocks from one node to another travel in one message, and two nodes that have no data
// for each other exchange none. An aggregator serves the nodes at certain distances, in both
// directions. A large block is only announced in that message, and is sent directly.
// Cost: up to N - 1 messages from each node, two exchanges within it, and four extra copies.
#include <algorithm>
#include <cstring>
#include <vector>

#include "coll/hierarchical/aggregators.hpp"
#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/block_unpacker.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// Precedes each block in a message.
struct BlockHeader {
  static constexpr std::uint16_t direct_marker = 0xffff;
  // Only to an aggregator: its source rank expects blocks from the node at that distance.
  static constexpr std::uint16_t expectation_marker = 0xfffe;

  std::uint16_t source;  // local ranks
  std::uint16_t destination;
  std::uint16_t node_distance;
  std::uint16_t size;

  Bytes get_payload_bytes() const { return size < expectation_marker ? size : 0; }
};
static_assert(tuning::max_tcp_exchanged_block_bytes < BlockHeader::expectation_marker);

using BlockMessage = std::vector<std::byte>;

// Returns the memory for the payload.
std::span<std::byte> append_header(BlockMessage& message, const BlockHeader& header) {
  const Bytes offset = message.size();
  message.resize(offset + sizeof header + header.get_payload_bytes());
  std::memcpy(&message[offset], &header, sizeof header);
  return std::span(message).subspan(offset + sizeof header);
}

struct MessageSource {
  Rank rank;
  Bytes max_bytes;
};

// Receives one message from each source, and calls `visit(header, payload)` for each block.
Task receive_blocks_from(const CollectiveCall& call, std::vector<MessageSource> sources,
                         auto visit) {
  Bytes total_bytes = 0;
  for (const MessageSource& source : sources) total_bytes += source.max_bytes;
  PooledBuffer memory;
  std::vector<std::pair<ReceiveAwaiter, const std::byte*>> pending_receives;
  pending_receives.reserve(sources.size());
  for (std::byte* target = memory.reserve(total_bytes); const auto& [rank, max_bytes] : sources) {
    pending_receives.emplace_back(call.receive(rank, make_byte_buffer(target, max_bytes)), target);
    target += max_bytes;
  }
  for (auto& [pending_receive, position] : pending_receives) {
    co_await pending_receive;
    for (const std::byte* end = position + pending_receive.get_received_bytes(); position < end;) {
      BlockHeader header{};
      std::memcpy(&header, position, sizeof header);
      const std::span payload(position + sizeof header, header.get_payload_bytes());
      visit(header, payload);
      position = payload.data() + payload.size();
    }
  }
}

// Messages and their sends.
class OutgoingMessages {
 public:
  explicit OutgoingMessages(int count) : messages_(count) {}

  BlockMessage& operator[](int index) { return messages_[index]; }
  void send(const CollectiveCall& call, int index, Rank destination) {
    BlockMessage& message = messages_[index];
    sends_.push_back(call.send(destination, make_byte_buffer(message.data(), message.size())));
  }
  // Also frees the messages.
  Task complete_sends() {
    for (SendAwaiter& pending_send : sends_) co_await pending_send;
    messages_.clear();
  }

 private:
  std::vector<BlockMessage> messages_;
  PooledVector<SendAwaiter> sends_;
};

class TwoLevelAlltoallv {
 public:
  TwoLevelAlltoallv(const CollectiveCall& call, const Blocks& send_blocks,
                    const Blocks& receive_blocks, bool is_in_place)
      : call_(call),
        hierarchy_(call.get_team().get_hierarchy()),
        send_blocks_(send_blocks),
        receive_blocks_(receive_blocks),
        is_in_place_(is_in_place),
        local_ranks_(hierarchy_.get_node_ranks()),
        local_rank_(hierarchy_.get_node_team().get_rank()),
        node_size_(static_cast<int>(local_ranks_.size())),
        node_count_(hierarchy_.get_node_count()),
        aggregators_(local_ranks_, node_count_ - 1),
        own_index_(aggregators_.find_index(local_rank_)),
        own_distance_count_(own_index_ ? count_distances(*own_index_) : 0),
        max_block_bytes_(get_max_exchanged_block_bytes(call.get_team())),
        to_nodes_(own_distance_count_),
        is_expected_(own_distance_count_) {}

  // The messages between two ranks are ordered, so the direct blocks come last.
  Task run() {
    co_await send_to_aggregators();
    for (int index = 0; index < own_distance_count_; ++index) {
      const int distance = get_own_distance(index);
      if (!to_nodes_[index].empty()) to_nodes_.send(call_, index, get_aggregator(distance));
    }
    Task direct_sends;
    if (!is_in_place_ && !direct_send_blocks_.empty()) {
      direct_sends = p2p::run_alltoall_scattered(call_, std::move(direct_send_blocks_), {});
    }
    co_await when_all(std::move(direct_sends), receive_all_blocks());
    unpacker_.throw_if_truncated(call_);
  }

 private:
  int count_distances(int aggregator) const {
    return (node_count_ - 2 - aggregator + node_size_) / node_size_;
  }
  int get_distance(int aggregator, int index) const { return 1 + aggregator + index * node_size_; }
  int get_own_distance(int index) const { return get_distance(own_index_.value_or(0), index); }
  // `distance` is negative for a source node.
  std::span<const Rank> get_ranks_at(int distance) const {
    return hierarchy_.get_ranks_of_node(hierarchy_.get_node_after(distance));
  }
  Rank get_aggregator(int distance) const {
    return Aggregators(get_ranks_at(distance), node_count_ - 1)[std::abs(distance) - 1];
  }
  // Of one rank's blocks for the node at `distance`, or from it, and an expectation.
  Bytes get_max_bytes(int distance) const {
    return sizeof(BlockHeader) +
           get_ranks_at(distance).size() * (sizeof(BlockHeader) + max_block_bytes_);
  }
  // The same for all nodes of `aggregator`. `sign` is negative for source nodes.
  Bytes get_max_aggregator_bytes(int aggregator, int sign) const {
    Bytes size = 0;
    for (int index = 0; index < count_distances(aggregator); ++index) {
      size += get_max_bytes(sign * get_distance(aggregator, index));
    }
    return size;
  }
  void add_direct_block(PooledVector<Buffer>& blocks, Rank rank, const Buffer& block) const {
    blocks.resize(call_.size());
    blocks[rank] = block;
  }

  void pack_blocks(BlockMessage& message, int distance) {
    BlockHeader header{.source = static_cast<std::uint16_t>(local_rank_),
                       .destination = 0,
                       .node_distance = static_cast<std::uint16_t>(distance),
                       .size = BlockHeader::expectation_marker};
    if (std::ranges::any_of(get_ranks_at(-distance),
                            [&](Rank rank) { return receive_blocks_[rank].size() > 0; })) {
      append_header(message, header);
    }
    for (const Rank rank : get_ranks_at(distance)) {
      if (const Buffer block = send_blocks_[rank]; block.size() > max_block_bytes_) {
        header.size = BlockHeader::direct_marker;
        append_header(message, header);
        if (!is_in_place_) add_direct_block(direct_send_blocks_, rank, block);
      } else if (block.size() > 0) {
        header.size = static_cast<std::uint16_t>(block.size());
        pack(block, 0, append_header(message, header));
      }
      ++header.destination;
    }
  }

  void unpack_block(const BlockHeader& header, std::span<const std::byte> payload) {
    const Rank source = get_ranks_at(-header.node_distance)[header.source];
    const Buffer block = receive_blocks_[source];
    if (header.size != BlockHeader::direct_marker) {
      unpacker_.unpack_block(source, payload, block);
    } else if (block.size() > 0) {
      add_direct_block(direct_receive_blocks_, source, block);
    } else {
      unpacker_.record_truncation(source, block);
    }
  }

  Task send_to_aggregators() {
    OutgoingMessages messages(aggregators_.size());
    for (int aggregator = 0; aggregator < aggregators_.size(); ++aggregator) {
      for (int index = 0; index < count_distances(aggregator); ++index) {
        pack_blocks(messages[aggregator], get_distance(aggregator, index));
      }
      messages.send(call_, aggregator, aggregators_[aggregator]);
    }
    if (own_index_) {
      const Bytes max_bytes = get_max_aggregator_bytes(*own_index_, 1);
      std::vector<MessageSource> sources;
      for (const Rank rank : local_ranks_) sources.push_back({rank, max_bytes});
      co_await receive_blocks_from(
          call_, std::move(sources), [&](const BlockHeader& header, auto payload) {
            const int index = (header.node_distance - 1) / node_size_;
            if (header.size == BlockHeader::expectation_marker) {
              is_expected_[index] = true;
            } else {
              std::ranges::copy(payload, append_header(to_nodes_[index], header).begin());
            }
          });
    }
    co_await messages.complete_sends();
  }

  Task receive_from_aggregators() {
    OutgoingMessages messages(own_index_ ? node_size_ : 0);
    std::vector<MessageSource> sources;
    if (own_index_) {
      for (int index = 0; index < own_distance_count_; ++index) {
        const int distance = -get_own_distance(index);
        if (is_expected_[index]) {
          sources.push_back({get_aggregator(distance), node_size_ * get_max_bytes(distance)});
        }
      }
      co_await receive_blocks_from(
          call_, std::exchange(sources, {}), [&](const BlockHeader& header, auto payload) {
            std::ranges::copy(payload, append_header(messages[header.destination], header).begin());
          });
      for (int i = 0; i < node_size_; ++i) messages.send(call_, i, local_ranks_[i]);
      co_await to_nodes_.complete_sends();
    }
    for (int aggregator = 0; aggregator < aggregators_.size(); ++aggregator) {
      sources.push_back({aggregators_[aggregator], get_max_aggregator_bytes(aggregator, -1)});
    }
    co_await receive_blocks_from(
        call_, std::move(sources),
        [&](const BlockHeader& header, auto payload) { unpack_block(header, payload); });
    co_await messages.complete_sends();
  }

  Task receive_all_blocks() {
    co_await receive_from_aggregators();
    const auto get_local_blocks = [&](const Blocks& blocks) {
      PooledVector<Buffer> local_blocks;
      local_blocks.reserve(local_ranks_.size());
      for (const Rank rank : local_ranks_) local_blocks.push_back(blocks[rank]);
      return Blocks(std::move(local_blocks));
    };
    const CollectiveCall node_call = call_.with_subteam(hierarchy_.get_node_team());
    Task local_exchange =
        is_in_place_ ? p2p::run_alltoall_pairwise(node_call, get_local_blocks(send_blocks_))
                     : p2p::run_alltoall_scattered(node_call, get_local_blocks(send_blocks_),
                                                   get_local_blocks(receive_blocks_));
    Task direct_receives;
    if (!direct_receive_blocks_.empty()) {
      direct_receives =
          is_in_place_ ? p2p::run_alltoall_pairwise(call_, std::move(direct_receive_blocks_))
                       : p2p::run_alltoall_scattered(call_, {}, std::move(direct_receive_blocks_));
    }
    co_await when_all(std::move(direct_receives), std::move(local_exchange));
  }

  const CollectiveCall& call_;
  const TeamHierarchy& hierarchy_;
  const Blocks& send_blocks_;
  const Blocks& receive_blocks_;
  const bool is_in_place_;
  const std::span<const Rank> local_ranks_;
  const int local_rank_;
  const int node_size_;
  const int node_count_;
  const Aggregators aggregators_;
  const std::optional<int> own_index_;  // among them
  const int own_distance_count_;
  const Bytes max_block_bytes_;
  // Of an aggregator, for each of its distances.
  OutgoingMessages to_nodes_;
  std::vector<bool> is_expected_;
  BlockUnpacker unpacker_;
  // By rank, or empty if there are none.
  PooledVector<Buffer> direct_send_blocks_;
  PooledVector<Buffer> direct_receive_blocks_;
};

}  // namespace

bool supports_alltoallv(const NodeMap& nodes) {
  return std::in_range<std::uint16_t>(std::max(nodes.get_node_count(), nodes.get_max_node_size()));
}

Bytes get_max_exchanged_block_bytes(Team& team) {
  const NodeMap& nodes = team.get_hierarchy().get_node_map();
  const Bytes node_size = nodes.get_max_node_size();
  const Bytes aggregator_count = std::min<Bytes>(node_size, nodes.get_node_count() - 1);
  const Bytes blocks_per_aggregator = node_size * nodes.get_members().size() / aggregator_count;
  return std::min(team.get_environment().topology.uses_tcp() ? tuning::max_tcp_exchanged_block_bytes
                                                             : tuning::max_exchanged_block_bytes,
                  tuning::max_aggregation_bytes / blocks_per_aggregator);
}

Task run_alltoallv(CollectiveCall call, std::optional<Blocks> send_blocks, Blocks receive_blocks) {
  TwoLevelAlltoallv exchange(call, send_blocks ? *send_blocks : receive_blocks, receive_blocks,
                             !send_blocks);
  co_await exchange.run();
}

}  // namespace dunlin::coll::hierarchical
