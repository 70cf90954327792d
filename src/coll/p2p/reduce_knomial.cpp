#include <algorithm>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/combine.hpp"
#include "coll/p2p/tree.hpp"

namespace dunlin::coll::p2p {

// Each rank combines the results of its children in a k-nomial tree, and sends them to its parent.
// Cost: ceil(log_radix P) rounds, which the segments overlap.
Task run_reduce_knomial(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                        Rank root, int radix) {
  if (call.size() == 1) co_return copy_local_block(input, output);
  const Tree tree = Tree::make_knomial(call.get_rank(), call.size(), root, radix);
  const Bytes total_bytes = input.size();
  const Bytes segment_bytes = get_segment_bytes(total_bytes, tuning::segment_bytes,
                                                reduction.get_element_size(total_bytes));
  StagingBuffer packed_input;
  StagingBuffer sum;
  StagingBuffer receive_buffer;
  Bytes offset = 0;
  do {
    const Bytes size = std::min(segment_bytes, total_bytes - offset);
    const std::byte* local_data = packed_input.get_input_range(input, offset, size);
    for (const Rank child : tree.get_children()) {
      std::byte* result =
          call.get_rank() == root ? sum.get_output_range(output, offset, size) : sum.reserve(size);
      co_await call.receive(child, make_byte_buffer(receive_buffer.reserve(size), size));
      combine_in_rank_order(reduction, local_data, receive_buffer.reserve(size),
                            child < call.get_rank(), result, size);
      local_data = result;
    }
    if (call.get_rank() == root) {
      sum.write_back(output, offset, size);
    } else {
      co_await call.send(tree.parent, make_byte_buffer(local_data, size));
    }
  } while ((offset += segment_bytes) < total_bytes);
}

}  // namespace dunlin::coll::p2p
