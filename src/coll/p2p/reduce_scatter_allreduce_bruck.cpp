#include <algorithm>
#include <vector>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/rotated_blocks.hpp"

namespace dunlin::coll::p2p {

// Cost: ceil(log2 P) rounds, with P - 1 blocks in all, and one extra copy of the input.
Task run_reduce_scatter_bruck(CollectiveCall call, Blocks input, Buffer output,
                              Reduction reduction) {
  const RotatedBlocks rotated(call, input);
  rotated.pack_blocks(input);
  co_await rotated.reduce_scatter(reduction);
  unpack(output, 0, rotated.get_block(0));
}

// That reduce-scatter and an allgather, for each segment.
// Cost: 2 ceil(log2 P) rounds, with twice the data in all for any P, and two extra copies.
Task run_allreduce_bruck(CollectiveCall call, ConstBuffer input, Buffer output,
                         Reduction reduction) {
  const Bytes total_bytes = input.size();
  const Bytes element_size = reduction.get_element_size(total_bytes);
  const Bytes segment_bytes =
      get_segment_bytes(total_bytes, tuning::allreduce_segment_bytes, element_size);
  StagingBuffer packed_input;
  StagingBuffer packed_output;
  for (Bytes offset = 0; offset < total_bytes; offset += segment_bytes) {
    const Bytes size = clip_segment(total_bytes, offset, segment_bytes);
    const auto split_segment = [&](const std::byte* segment) {
      const auto get_start = [&](Rank rank) {
        return size / element_size * rank / call.size() * element_size;
      };
      PooledVector<Buffer> blocks(call.size());
      for (Rank rank = 0; rank < call.size(); ++rank) {
        blocks[rank] = make_byte_buffer(const_cast<std::byte*>(segment) + get_start(rank),
                                        get_start(rank + 1) - get_start(rank));
      }
      return Blocks(std::move(blocks));
    };
    const Blocks input_blocks = split_segment(packed_input.get_input_range(input, offset, size));
    const RotatedBlocks rotated(call, input_blocks);
    rotated.pack_blocks(input_blocks);
    co_await rotated.reduce_scatter(reduction);
    co_await rotated.allgather();
    rotated.unpack_blocks(split_segment(packed_output.get_output_range(output, offset, size)));
    packed_output.write_back(output, offset, size);
  }
}

}  // namespace dunlin::coll::p2p
