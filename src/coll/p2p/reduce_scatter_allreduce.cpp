#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// An allreduce of the entire vector, of which each rank keeps its block.
// Cost: log2 P rounds, each with all the data.
Task run_reduce_scatter_by_allreduce(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                     Buffer output, Reduction reduction) {
  const Bytes offset = input_blocks.count_bytes(call.get_rank());
  StagingBuffer staging;
  const Buffer result = make_byte_buffer(staging.reserve(input.size() + 1), input.size());
  co_await run_allreduce_recursive_doubling(call, input, result, reduction);
  unpack(output, 0, {result.data() + offset, output.size()});
}

}  // namespace dunlin::coll::p2p
