#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// Each rank forwards the block that it last received to the next rank.
// Cost: P - 1 rounds of one block each, and no extra copy.
Task run_allgather_ring(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks) {
  copy_local_block(local_data, all_blocks[call.get_rank()]);
  for (int round = 0; round < call.size() - 1; ++round) {
    SendAwaiter pending_send =
        call.send(call.get_rank_after(1), all_blocks[call.get_rank_before(round)]);
    co_await call.receive(call.get_rank_before(1), all_blocks[call.get_rank_before(round + 1)]);
    co_await pending_send;
  }
}

}  // namespace dunlin::coll::p2p
