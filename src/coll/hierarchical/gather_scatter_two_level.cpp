// The blocks of a range of nodes travel as one message, along a k-nomial tree of the node leaders.
// In a gatherv or scatterv, a large block goes directly between the root and its rank instead.
// Cost: N - 1 messages between nodes in ceil(log_radix N) rounds, and two extra copies.
#include <algorithm>
#include <cstring>
#include <ranges>
#include <vector>

#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/block_unpacker.hpp"
#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/tree.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// A message has one record for each of its ranks, in node order. In a vector collective, only the
// sender knows the size of a block, so a record starts with it.
class RecordFormat {
 public:
  explicit RecordFormat(const CollectiveCall& call)
      : header_bytes_(call.get_signature().bytes == Signature::unknown_bytes ? sizeof(Header) : 0),
        max_block_bytes_(header_bytes_ > 0 ? get_max_gathered_block_bytes(call.size())
                                           : call.get_signature().bytes) {}

  Bytes get_max_bytes(Bytes record_count) const {
    return record_count * (header_bytes_ + max_block_bytes_);
  }
  bool is_direct(const ConstBuffer& block) const { return block.size() > max_block_bytes_; }

  // Each advances `position` past its records.
  void write(std::byte*& position, const ConstBuffer& block) const {
    const auto header = is_direct(block) ? direct_marker : static_cast<Header>(block.size());
    position = std::copy_n(reinterpret_cast<const std::byte*>(&header), header_bytes_, position);
    if (is_direct(block)) return;
    pack(block, 0, {position, block.size()});
    position += block.size();
  }
  // Returns false if the block is sent directly.
  bool read(std::byte*& position, BlockUnpacker& unpacker, Rank sender, const Buffer& block) const {
    const std::optional<Bytes> size = read_header(position);
    if (!size) return false;
    unpacker.unpack_block(sender, {position, *size}, block);
    position += *size;
    return true;
  }
  Buffer skip(std::byte*& position, Bytes record_count) const {
    std::byte* const start = position;
    for (Bytes i = 0; i < record_count; ++i) {
      const Bytes size = read_header(position).value_or(0);
      position += size;
    }
    return make_byte_buffer(start, position - start);
  }

 private:
  using Header = std::uint16_t;
  static constexpr Header direct_marker = 0xffff;
  static_assert(tuning::max_gathered_block_bytes < direct_marker);

  std::optional<Bytes> read_header(std::byte*& position) const {
    if (header_bytes_ == 0) return max_block_bytes_;
    Header header = 0;
    std::memcpy(&header, position, sizeof header);
    position += sizeof header;
    return header == direct_marker ? std::nullopt : std::optional<Bytes>(header);
  }

  Bytes header_bytes_;
  Bytes max_block_bytes_;
};

// This rank's edges in a tree of the entire team, in which the children of a leader are the ranks
// of its node, and then other leaders.
struct AggregationTree {
  struct Child {
    Rank rank;
    std::span<const Rank> subtree;
  };

  AggregationTree(const CollectiveCall& call, Rank root) {
    const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
    const NodeMap& nodes = hierarchy.get_node_map();
    const int root_node = nodes.get_node(root);
    const auto get_leader = [&](int node) {
      return node == root_node ? root : nodes.get_ranks(node).front();
    };
    parent = get_leader(hierarchy.get_node_index());
    if (parent != call.get_rank()) return;

    for (const Rank& rank : hierarchy.get_node_ranks()) {
      if (rank != call.get_rank()) children.push_back({rank, {&rank, 1}});
    }
    const int node_count = nodes.get_node_count();
    const int radix = get_low_latency_radix(node_count);
    const Tree tree = Tree::make_knomial(hierarchy.get_node_index(), node_count, root_node, radix);
    if (call.get_rank() != root) parent = get_leader(tree.parent);
    for (const int node : tree.get_children()) {
      children.push_back(
          {get_leader(node),
           nodes.get_ranks(node, Tree::get_subtree_end(node, node_count, root_node, radix))});
    }
    for (const Child& child : children) rank_count += child.subtree.size();
  }

  Rank parent;
  std::vector<Child> children;
  Bytes rank_count = 1;  // in this rank's subtree
};

// The blocks that the root transfers directly.
class DirectBlocks {
 public:
  explicit DirectBlocks(const CollectiveCall& call) : call_(call) {}

  void add(Rank rank, const Buffer& block) { blocks_.emplace_back(rank, block); }
  // `post` is a member function of the call. It bounds the number of pending messages.
  Task transfer(auto post) const {
    for (const auto batch : blocks_ | std::views::chunk(tuning::max_pending_rounds)) {
      std::vector<decltype((call_.*post)(0, Buffer()))> pending;
      for (const auto& [rank, block] : batch) pending.push_back((call_.*post)(rank, block));
      for (auto& message : pending) co_await message;
    }
  }

 private:
  const CollectiveCall& call_;
  std::vector<std::pair<Rank, Buffer>> blocks_;
};

}  // namespace

Bytes get_max_gathered_block_bytes(int rank_count) {
  return std::min(tuning::max_gathered_block_bytes, tuning::max_aggregation_bytes / rank_count);
}

Task run_gather(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks, Rank root) {
  const RecordFormat format(call);
  const AggregationTree tree(call, root);
  const bool is_root = call.get_rank() == root;
  PooledBuffer memory;
  std::byte* const records = memory.reserve(format.get_max_bytes(tree.rank_count) + 1);
  std::byte* end = records;
  is_root ? copy_local_block(local_data, all_blocks[root]) : format.write(end, local_data);

  std::vector<std::pair<ReceiveAwaiter, std::byte*>> pending_receives;
  pending_receives.reserve(tree.children.size());
  for (std::byte* target = end; const auto& child : tree.children) {
    const Bytes max_bytes = format.get_max_bytes(child.subtree.size());
    pending_receives.emplace_back(call.receive(child.rank, make_byte_buffer(target, max_bytes)),
                                  target);
    target += max_bytes;
  }
  DirectBlocks direct_blocks(call);
  BlockUnpacker unpacker;
  for (std::size_t i = 0; i < tree.children.size(); ++i) {
    auto& [pending_receive, position] = pending_receives[i];
    co_await pending_receive;
    if (is_root) {
      for (const Rank rank : tree.children[i].subtree) {
        if (!format.read(position, unpacker, rank, all_blocks[rank]))
          direct_blocks.add(rank, all_blocks[rank]);
      }
    } else {
      if (position != end) std::memmove(end, position, pending_receive.get_received_bytes());
      end += pending_receive.get_received_bytes();
    }
  }
  if (is_root) {
    co_await direct_blocks.transfer(&CollectiveCall::receive);
    unpacker.throw_if_truncated(call);
  } else {
    co_await call.send(tree.parent, make_byte_buffer(records, end - records));
    if (format.is_direct(local_data)) co_await call.send(root, local_data);
  }
}

Task run_scatter(CollectiveCall call, Blocks all_blocks, Buffer local_data, Rank root) {
  const RecordFormat format(call);
  const AggregationTree tree(call, root);
  const Bytes max_bytes = format.get_max_bytes(tree.rank_count);
  PooledBuffer memory;
  std::byte* position = memory.reserve(max_bytes + 1);
  PooledVector<SendAwaiter> pending_sends;
  pending_sends.reserve(tree.children.size());
  DirectBlocks direct_blocks(call);
  BlockUnpacker unpacker;

  // The largest subtrees are served first.
  if (call.get_rank() == root) {
    for (const auto& child : tree.children | std::views::reverse) {
      std::byte* const start = position;
      for (const Rank rank : child.subtree) {
        format.write(position, all_blocks[rank]);
        if (format.is_direct(all_blocks[rank])) direct_blocks.add(rank, all_blocks[rank]);
      }
      pending_sends.push_back(call.send(child.rank, make_byte_buffer(start, position - start)));
    }
    copy_local_block(all_blocks[root], local_data);
    co_await direct_blocks.transfer(&CollectiveCall::send);
  } else {
    co_await call.receive(tree.parent, make_byte_buffer(position, max_bytes));
    const bool has_block = format.read(position, unpacker, root, local_data);
    PooledVector<Buffer> messages;
    messages.reserve(tree.children.size());
    for (const auto& child : tree.children) {
      messages.push_back(format.skip(position, child.subtree.size()));
    }
    for (std::size_t i = messages.size(); i-- > 0;) {
      pending_sends.push_back(call.send(tree.children[i].rank, messages[i]));
    }
    if (!has_block) co_await call.receive(root, local_data);
  }
  for (SendAwaiter& pending_send : pending_sends) co_await pending_send;
  unpacker.throw_if_truncated(call);
}

}  // namespace dunlin::coll::hierarchical
