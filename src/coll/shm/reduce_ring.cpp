// Ring reduction. Each rank publishes one segment of its input, and the other ranks in turn
// accumulate theirs into that staging buffer. Each element is combined once, in a fixed order, so
// all ranks get bitwise identical results.
// Cost: P steps per round. A rank passes over its input once, without a copy-in, which dominates on
// an oversubscribed node.
#include <algorithm>

#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {
namespace {

// In each round, a rank's segment is a range of its block of the input.
struct Segments {
  Blocks input;
  Bytes total_bytes;  // of the largest block
  Bytes size;
  Bytes round_stride;  // between one rank's segments of consecutive rounds
  Bytes rank_stride;   // between the segments of consecutive ranks
};

// Stores the reduced segments of `result_owners` in `output`, each at its input offset.
Task run_ring(CallTicket ticket, Segments segments, Buffer output, RankRange result_owners,
              Reduction reduction) {
  const CallGuard guard = co_await ticket;
  ShmContext& context = ticket.get_context();
  const int rank_count = context.size();
  const auto get_rank_before = [&](int distance) {
    return (context.get_local_rank() + rank_count - distance) % rank_count;
  };
  StagingBuffer packed_input;
  Step step = 0;
  for (Bytes round = 0; round < segments.total_bytes; round += segments.round_stride) {
    const auto get_owned_offset = [&](int local_rank) {
      return round + local_rank * segments.rank_stride;
    };
    const auto get_owned_bytes = [&](int local_rank) {
      return clip_segment(segments.input[local_rank].size(), get_owned_offset(local_rank),
                          segments.size);
    };

    for (int distance = 0; distance < rank_count; ++distance) {
      const int owner = get_rank_before(distance);
      const Buffer input = segments.input[owner];
      const Bytes size = get_owned_bytes(owner);
      std::byte* destination = nullptr;
      while (!(destination = context.try_reserve(step + distance, distance == 0 ? size : 0))) {
        co_await ticket.wait_for_flag();
      }
      if (distance == 0) {
        pack_to_shared(input, get_owned_offset(owner), {destination, size});
      } else {
        while (!context.has_published(get_rank_before(1), step + distance - 1)) {
          co_await ticket.wait_for_flag();
        }
        auto* sum =
            const_cast<std::byte*>(context.view(context.get_published_slot(owner, step), 0, size));
        if (size > 0) {
          reduction.combine(sum, packed_input.get_input_range(input, get_owned_offset(owner), size),
                            sum, size);
        }
      }
      context.publish(step + distance);
    }

    for (int distance = 0; distance < rank_count; ++distance) {
      const int last_contributor = get_rank_before(distance);
      const int owner = (last_contributor + 1) % rank_count;
      if (!result_owners.contains(owner)) continue;
      while (!context.has_published(last_contributor, step + rank_count - 1)) {
        co_await ticket.wait_for_flag();
      }
      if (get_owned_bytes(owner) > 0) {
        context.read(context.get_published_slot(owner, step), 0, output, get_owned_offset(owner),
                     get_owned_bytes(owner));
      }
    }
    context.finish_steps_before(step += rank_count);
  }
  ticket.finish_algorithm(step);
}

}  // namespace

Bytes get_ring_segment_bytes(const ShmShape& shape, Bytes total_bytes, const Reduction& reduction) {
  const Bytes unit = get_partition_unit(reduction.get_element_size(total_bytes));
  return get_segment_bytes(round_up(divide_round_up(total_bytes, shape.size()), unit),
                           shape.get_max_publish_bytes(), unit);
}

Task run_reduce_ring(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                     const Reduction& reduction, int root) {
  const ShmContext& context = ticket.get_context();
  const int rank_count = context.size();
  const Bytes total_bytes = input.size();
  const Bytes size = get_ring_segment_bytes(context, total_bytes, reduction);
  const bool receives_result = root == all_ranks || root == context.get_local_rank();
  return run_ring(ticket, {Blocks::repeat(input), total_bytes, size, rank_count * size, size},
                  output, {0, receives_result ? rank_count : 0}, reduction);
}

Task run_reduce_scatter_ring(const CallTicket& ticket, Blocks input, const Buffer& output,
                             Bytes block_bytes, const Reduction& reduction) {
  const ShmContext& context = ticket.get_context();
  const Bytes size = get_segment_bytes(block_bytes, context.get_max_publish_bytes(),
                                       reduction.get_element_size(block_bytes));
  return run_ring(ticket, {std::move(input), block_bytes, size, size, 0}, output,
                  {context.get_local_rank(), context.get_local_rank() + 1}, reduction);
}

}  // namespace dunlin::coll::shared_memory
