#include <algorithm>

#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {

// Pipelined chain: each rank combines its chunk with the prefix that the previous rank has
// published, and publishes the result.
// Cost: P - 1 steps of latency, which the chunks overlap; each rank passes over the data once.
Task run_scan_chain(CallTicket ticket, ConstBuffer input, Buffer output, Reduction reduction,
                    bool is_inclusive) {
  const CallGuard guard = co_await ticket;
  ShmContext& context = ticket.get_context();
  const int local_rank = context.get_local_rank();
  const bool is_writer = local_rank + 1 < context.size();
  const Bytes total_bytes = input.size();
  const Bytes preferred_bytes = context.is_oversubscribed() ? context.get_max_publish_bytes()
                                                            : tuning::min_pipeline_chunk_bytes;
  const Bytes chunk_bytes =
      get_segment_bytes(total_bytes, preferred_bytes, reduction.get_element_size(total_bytes));
  StagingBuffer packed_input;
  StagingBuffer staged_output;
  Step step = 0;
  for (Bytes offset = 0; offset < total_bytes; offset += chunk_bytes) {
    const Bytes size = std::min(chunk_bytes, total_bytes - offset);
    std::byte* destination = nullptr;
    while (is_writer && !(destination = context.try_reserve(step, size))) {
      co_await ticket.wait_for_flag();
    }
    while (local_rank > 0 && !context.has_published(local_rank - 1, step)) {
      co_await ticket.wait_for_flag();
    }
    const std::byte* prefix =
        local_rank > 0 ? context.view(context.get_published_slot(local_rank - 1, step), 0, size)
                       : nullptr;

    const std::byte* sum = packed_input.get_input_range(input, offset, size);
    if (prefix && (is_inclusive || is_writer)) {
      std::byte* result = is_inclusive ? staged_output.get_output_range(output, offset, size)
                                       : staged_output.reserve(size);
      reduction.combine(prefix, sum, result, size);
      sum = result;
    }
    if (is_writer) {
      copy_to_shared(destination, sum, size);
      context.publish(step);
    }
    if (!prefix) {
      if (is_inclusive) copy_local_range(input, output, offset, size);
    } else if (is_inclusive) {
      staged_output.write_back(output, offset, size);
    } else {
      unpack_fragment(output, offset, {prefix, size});
    }
    context.finish_steps_before(++step);
  }
  ticket.finish_algorithm(step);
}

}  // namespace dunlin::coll::shared_memory
