#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {
namespace {

Task send_block(CollectiveCall call, Rank to, ConstBuffer data) { co_await call.send(to, data); }

}  // namespace

// Each rank sends its block directly to the root.
// Cost: P - 1 messages at the root, and no extra copy.
Task run_gather_linear(const CollectiveCall& call, const ConstBuffer& local_data, Blocks all_blocks,
                       Rank root) {
  if (call.get_rank() != root) return send_block(call, root, local_data);
  copy_local_block(local_data, all_blocks[root]);
  return run_alltoall_scattered(call, {}, std::move(all_blocks));
}

}  // namespace dunlin::coll::p2p
