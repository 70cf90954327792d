#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/combine.hpp"

namespace dunlin::coll::p2p {

// Each rank sends every block directly to its owner. Blocks arrive from the lower ranks in
// descending order, then from the higher ones, so two partial results are combined at the end.
// Cost: P - 1 rounds of one block each.
Task run_reduce_scatter_pairwise(CollectiveCall call, Blocks input, Buffer output,
                                 Reduction reduction) {
  const Rank rank = call.get_rank();
  const int last = call.size() - 1;
  if (last == 0) co_return copy_local_block(input[0], output);
  const Bytes size = output.size();
  const bool is_in_place = input[0].base == output.base;
  StagingBuffer packed_input;
  StagingBuffer sum;
  StagingBuffer upper_memory;
  StagingBuffer receive_buffer;
  const std::byte* local_data = packed_input.get_input_range(input[rank], 0, size);
  std::byte* result = is_in_place ? sum.reserve(size) : sum.get_output_range(output, 0, size);
  std::byte* upper_sum = rank == 0 || rank == last ? result : upper_memory.reserve(size);
  for (int distance = 1; distance <= last; ++distance) {
    const Rank from = call.get_rank_before(distance);
    std::byte* partial_sum = from < rank ? result : upper_sum;
    std::byte* remote_data =
        distance == 1 || from == last ? partial_sum : receive_buffer.reserve(size);
    ReceiveAwaiter pending_receive = call.receive(from, make_byte_buffer(remote_data, size));
    co_await call.send(call.get_rank_after(distance), input[call.get_rank_after(distance)]);
    co_await pending_receive;
    if (from != last) {
      combine_in_rank_order(reduction, distance == 1 ? local_data : partial_sum, remote_data, true,
                            partial_sum, size);
    }
  }
  if (rank < last) {
    combine_in_rank_order(reduction, rank == 0 ? local_data : result, upper_sum, false, result,
                          size);
  }
  is_in_place ? unpack(output, 0, {result, size}) : sum.write_back(output, 0, size);
}

}  // namespace dunlin::coll::p2p
