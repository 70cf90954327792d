#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/subtree.hpp"

namespace dunlin::coll::p2p {

// Each rank sends the blocks of its subtree to its parent in a binomial tree.
// Cost: ceil(log2 P) rounds, and one extra copy of the data.
Task run_gather_binomial(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks,
                         Rank root) {
  const Subtree subtree(call, root);
  const Bytes block_bytes = call.get_signature().bytes;
  StagingBuffer staging;
  std::byte* blocks = staging.reserve(subtree.size * block_bytes);
  copy_local_block(local_data, make_byte_buffer(blocks, block_bytes));
  for (int distance = 1; distance < subtree.size; distance *= 2) {
    co_await call.receive(call.get_rank_after(distance),
                          subtree.get_child_blocks(blocks, distance, block_bytes));
  }
  if (call.get_rank() == root) {
    for (int i = 0; i < call.size(); ++i) {
      unpack(all_blocks[call.get_rank_after(i)], 0, {blocks + i * block_bytes, block_bytes});
    }
  } else {
    co_await call.send(call.get_rank_before(subtree.get_parent_distance()),
                       make_byte_buffer(blocks, subtree.size * block_bytes));
  }
}

}  // namespace dunlin::coll::p2p
