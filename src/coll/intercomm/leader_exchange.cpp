// On an intercommunicator, each group runs a local collective, and its rank 0 communicates with the
// remote group.
// Cost: that of the local collectives, and one message between the groups in each direction used.
#include "coll/intercomm/algorithms.hpp"
#include "coll/level.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::intercomm {
namespace {

Task bcast_within_group(const CollectiveCall& call, const Buffer& data) {
  return start_level(call, Level::local_group, Kind::bcast, make_bcast_arguments(data, 0));
}

// Rank 0 receives the reduction of the remote group's input in `remote_result`.
Task exchange_group_results(CollectiveCall call, ConstBuffer input, Buffer remote_result,
                            Reduction reduction) {
  StagingBuffer staging;
  const Buffer local_result =
      make_byte_buffer(staging.reserve(call.get_rank() == 0 ? input.size() : 0), input.size());
  co_await p2p::run_reduce_knomial(call, input, local_result, reduction, 0);
  if (call.get_rank() != 0) co_return;
  const CollectiveCall remote = call.with_remote_group();
  ReceiveAwaiter pending_receive = remote.receive(0, remote_result);
  co_await remote.send(0, local_result);
  co_await pending_receive;
}

}  // namespace

Task run_bcast(CollectiveCall call, Buffer data, Rank root) {
  const CollectiveCall remote = call.with_remote_group();
  if (root == root_self) co_await remote.send(0, data);
  if (root < 0) co_return;
  if (call.get_rank() == 0) co_await remote.receive(root, data);
  co_await bcast_within_group(call, data);
}

Task run_reduce(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                Rank root) {
  const CollectiveCall remote = call.with_remote_group();
  if (root == root_self) co_await remote.receive(0, output);
  if (root < 0) co_return;
  StagingBuffer staging;
  const Buffer sum =
      make_byte_buffer(staging.reserve(call.get_rank() == 0 ? input.size() : 0), input.size());
  co_await p2p::run_reduce_knomial(call, input, sum, reduction, 0);
  if (call.get_rank() == 0) co_await remote.send(root, sum);
}

Task run_allreduce(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction) {
  co_await exchange_group_results(call, input, output, reduction);
  co_await bcast_within_group(call, output);
}

Task run_reduce_scatter(CollectiveCall call, ConstBuffer input, Blocks input_blocks, Buffer output,
                        Reduction reduction) {
  StagingBuffer staging;
  std::byte* sum = staging.reserve(call.get_rank() == 0 ? input.size() : 0);
  co_await exchange_group_results(call, input, make_byte_buffer(sum, input.size()), reduction);
  PooledVector<Buffer> blocks;
  for (int i = 0; call.get_rank() == 0 && i < call.size(); ++i) {
    blocks.push_back(make_byte_buffer(sum, input_blocks[i].size()));
    sum += blocks.back().size();
  }
  co_await p2p::run_scatter_linear(call, std::move(blocks), output, 0);
}

}  // namespace dunlin::coll::intercomm
