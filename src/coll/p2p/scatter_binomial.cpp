#include <bit>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/subtree.hpp"

namespace dunlin::coll::p2p {

// Each rank receives the blocks of its subtree from its parent in a binomial tree.
// Cost: ceil(log2 P) rounds, and one extra copy of the data.
Task run_scatter_binomial(CollectiveCall call, Blocks all_blocks, Buffer local_data, Rank root) {
  const Subtree subtree(call, root);
  const Bytes block_bytes = call.get_signature().bytes;
  StagingBuffer staging;
  std::byte* blocks = staging.reserve(subtree.size * block_bytes);
  if (call.get_rank() == root) {
    copy_local_block(all_blocks[root], local_data);
    for (int i = 1; i < call.size(); ++i) {
      pack(all_blocks[call.get_rank_after(i)], 0, {blocks + i * block_bytes, block_bytes});
    }
  } else {
    co_await call.receive(call.get_rank_before(subtree.get_parent_distance()),
                          make_byte_buffer(blocks, subtree.size * block_bytes));
    unpack(local_data, 0, {blocks, block_bytes});
  }
  for (int distance = std::bit_floor<unsigned>(subtree.size - 1); distance > 0; distance /= 2) {
    co_await call.send(call.get_rank_after(distance),
                       subtree.get_child_blocks(blocks, distance, block_bytes));
  }
}

}  // namespace dunlin::coll::p2p
