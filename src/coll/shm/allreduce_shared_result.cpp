// A flat allreduce for ranks that share cores. The last rank to arrive on a core combines all
// inputs in rank order, and publishes the result. The others find it when they are next scheduled.
// No rank waits for a result: one that finds none computes the same bits itself.
// Cost: each rank is scheduled once per chunk, and about one rank of each core reads all P inputs.
#include <algorithm>

#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {
namespace {

// Starts with this rank's neighbors, which are the most likely to share its core.
std::optional<int> find_publisher(ShmContext& context, Step step) {
  const int local_rank = context.get_local_rank();
  for (int distance = 1; distance < context.size(); ++distance) {
    for (const int rank : {local_rank - distance, local_rank + distance}) {
      if (rank >= 0 && rank < context.size() && context.has_published(rank, step)) return rank;
    }
  }
  return {};
}

void combine_inputs(const ShmContext& context, Step step, const Reduction& reduction,
                    std::byte* result, Bytes size) {
  const auto get_input = [&](int rank) {
    return context.view(context.get_published_slot(rank, step), 0, size);
  };
  for (int rank = 1; rank < context.size(); ++rank) {
    reduction.combine(rank == 1 ? get_input(0) : result, get_input(rank), result, size);
  }
}

}  // namespace

Task run_allreduce_shared_result(CallTicket ticket, ConstBuffer input, Buffer output,
                                 Reduction reduction) {
  const CallGuard guard = co_await ticket;
  ShmContext& context = ticket.get_context();
  const Bytes total_bytes = input.size();
  const Bytes chunk_bytes = get_segment_bytes(total_bytes, context.get_max_publish_bytes(),
                                              reduction.get_element_size(total_bytes));
  StagingBuffer staged_output;
  Step step = 0;
  for (Bytes offset = 0; offset < total_bytes; offset += chunk_bytes) {
    const Bytes size = std::min(chunk_bytes, total_bytes - offset);
    std::byte* destination = nullptr;
    while (!(destination = context.try_reserve(step, size))) co_await ticket.wait_for_flag();
    pack_to_shared(input, offset, {destination, size});
    context.publish(step);
    for (RankRange pending{0, context.size()}; !context.have_all_published(pending, step);) {
      if (!context.spin_until_flag_set(step)) co_await ticket.wait_for_flag();
    }
    context.mark_earlier_calls_finished();

    const Step result_step = step + 1;
    if (const std::optional<int> publisher = find_publisher(context, result_step)) {
      context.read(context.get_published_slot(*publisher, result_step), 0, output, offset, size);
    } else {
      std::byte* result = staged_output.get_output_range(output, offset, size);
      combine_inputs(context, step, reduction, result, size);
      if ((destination = context.try_reserve(result_step, size))) {
        copy_to_shared(destination, result, size);
        context.publish(result_step);
      }
      staged_output.write_back(output, offset, size);
    }
    context.finish_steps_before(step += 2);
  }
  ticket.finish_algorithm(step);
}

}  // namespace dunlin::coll::shared_memory
