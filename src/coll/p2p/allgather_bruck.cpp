#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/rotated_blocks.hpp"

namespace dunlin::coll::p2p {

// Bruck's algorithm: a rank holds consecutive blocks starting with its own, and doubles their
// number in each round. Cost: ceil(log2 P) rounds, and one extra copy of the data.
Task run_allgather_bruck(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks) {
  copy_local_block(local_data, all_blocks[call.get_rank()]);
  const RotatedBlocks rotated(call, all_blocks);
  pack(all_blocks[call.get_rank()], 0, rotated.get_block(0));
  co_await rotated.allgather();
  rotated.unpack_blocks(all_blocks, 1);
}

}  // namespace dunlin::coll::p2p
