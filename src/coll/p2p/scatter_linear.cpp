#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {
namespace {

Task copy_local_block_during(Task messages, ConstBuffer from, Buffer to) {
  messages.advance();
  copy_local_block(from, to);
  co_await messages;
}

Task receive_block(CollectiveCall call, Rank from, Buffer data) {
  co_await call.receive(from, data);
}

}  // namespace

// The root sends each block directly to its rank.
// Cost: P - 1 messages at the root, and no extra copy.
Task run_scatter_linear(const CollectiveCall& call, Blocks all_blocks, const Buffer& local_data,
                        Rank root) {
  if (call.get_rank() != root) return receive_block(call, root, local_data);
  const Buffer local_block = all_blocks[root];
  return copy_local_block_during(run_alltoall_scattered(call, std::move(all_blocks), {}),
                                 local_block, local_data);
}

}  // namespace dunlin::coll::p2p
