// Each block travels directly between the two groups.
// Cost: one message for each block.
#include "coll/intercomm/algorithms.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::intercomm {

Task run_gather(const CollectiveCall& call, const ConstBuffer& local_data, Blocks all_blocks,
                Rank root) {
  if (root == proc_null) return {};
  const CollectiveCall remote = call.with_remote_group();
  if (root == root_self) return p2p::run_alltoall_scattered(remote, {}, std::move(all_blocks));
  return p2p::run_gather_linear(remote, local_data, {}, root);
}

Task run_scatter(const CollectiveCall& call, Blocks all_blocks, const Buffer& local_data,
                 Rank root) {
  if (root == proc_null) return {};
  const CollectiveCall remote = call.with_remote_group();
  if (root == root_self) return p2p::run_alltoall_scattered(remote, std::move(all_blocks), {});
  return p2p::run_scatter_linear(remote, {}, local_data, root);
}

Task run_alltoall(const CollectiveCall& call, Blocks send_blocks, Blocks receive_blocks) {
  return p2p::run_alltoall_scattered(call.with_remote_group(), std::move(send_blocks),
                                     std::move(receive_blocks));
}

}  // namespace dunlin::coll::intercomm
