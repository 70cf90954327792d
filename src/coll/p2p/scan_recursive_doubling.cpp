#include <algorithm>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/combine.hpp"

namespace dunlin::coll::p2p {

// After round k, a rank has the reduction of the 2^(k+1) ranks up to itself.
// Cost: ceil(log2 P) rounds, each with all the data.
Task run_scan_recursive_doubling(CollectiveCall call, ConstBuffer input, Buffer output,
                                 Reduction reduction, bool is_inclusive) {
  const Rank rank = call.get_rank();
  const Bytes total_bytes = input.size();
  const Bytes segment_bytes = get_segment_bytes(total_bytes, tuning::segment_bytes,
                                                reduction.get_element_size(total_bytes));
  StagingBuffer packed_input;
  StagingBuffer sum;
  StagingBuffer receive_buffer;
  std::byte* exclusive_prefix = receive_buffer.reserve(2 * segment_bytes);
  Bytes offset = 0;
  do {
    const Bytes size = std::min(segment_bytes, total_bytes - offset);
    const std::byte* local_data = packed_input.get_input_range(input, offset, size);
    std::byte* inclusive_prefix =
        is_inclusive ? sum.get_output_range(output, offset, size) : sum.reserve(size);
    for (int distance = 1; distance < call.size(); distance *= 2) {
      std::byte* lower_prefix = distance == 1 ? exclusive_prefix : exclusive_prefix + segment_bytes;
      ReceiveAwaiter pending_receive;
      if (rank >= distance) {
        pending_receive = call.receive(rank - distance, make_byte_buffer(lower_prefix, size));
      }
      if (distance < call.size() - rank) {
        co_await call.send(rank + distance, make_byte_buffer(local_data, size));
      }
      if (rank < distance) continue;
      co_await pending_receive;
      combine_in_rank_order(reduction, local_data, lower_prefix, true, inclusive_prefix, size);
      local_data = inclusive_prefix;
      if (!is_inclusive && distance > 1) {
        combine_in_rank_order(reduction, exclusive_prefix, lower_prefix, true, exclusive_prefix,
                              size);
      }
    }
    store_scan_segment(rank, is_inclusive, input, output, offset, size, sum, exclusive_prefix);
  } while ((offset += segment_bytes) < total_bytes);
}

}  // namespace dunlin::coll::p2p
