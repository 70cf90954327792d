#include <algorithm>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/combine.hpp"

namespace dunlin::coll::p2p {

// Each rank receives the prefix of the previous rank, combines it, and sends the result to the
// next. Cost: P - 1 hops, which the segments overlap; each rank sends the data once.
Task run_scan_linear(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                     bool is_inclusive) {
  const Rank rank = call.get_rank();
  const Bytes total_bytes = input.size();
  const Bytes preferred_bytes =
      call.size() <= tuning::max_short_scan_ranks
          ? tuning::segment_bytes
          : std::clamp(total_bytes / (call.size() - 1), tuning::min_scan_segment_bytes,
                       tuning::segment_bytes);
  const Bytes segment_bytes =
      get_segment_bytes(total_bytes, preferred_bytes, reduction.get_element_size(total_bytes));
  StagingBuffer packed_input;
  StagingBuffer sum;
  StagingBuffer receive_buffer;
  std::byte* exclusive_prefix = receive_buffer.reserve(segment_bytes);
  Bytes offset = 0;
  do {
    const Bytes size = std::min(segment_bytes, total_bytes - offset);
    const std::byte* local_data = packed_input.get_input_range(input, offset, size);
    std::byte* inclusive_prefix =
        is_inclusive ? sum.get_output_range(output, offset, size) : sum.reserve(size);
    if (rank > 0) {
      co_await call.receive(rank - 1, make_byte_buffer(exclusive_prefix, size));
      combine_in_rank_order(reduction, local_data, exclusive_prefix, true, inclusive_prefix, size);
      local_data = inclusive_prefix;
    }
    if (rank + 1 < call.size()) co_await call.send(rank + 1, make_byte_buffer(local_data, size));
    store_scan_segment(rank, is_inclusive, input, output, offset, size, sum, exclusive_prefix);
  } while ((offset += segment_bytes) < total_bytes);
}

}  // namespace dunlin::coll::p2p
