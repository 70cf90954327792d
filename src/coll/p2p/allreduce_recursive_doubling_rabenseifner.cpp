#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/combine.hpp"

namespace dunlin::coll::p2p {
namespace {

// Maps ranks to a power-of-two number of virtual ranks. Among the first 2 * `pair_count` ranks,
// each even rank delegates its data to the next rank.
struct RecursiveDoublingMap {
  int virtual_size;
  int pair_count;

  explicit RecursiveDoublingMap(int size)
      : virtual_size(std::bit_floor<unsigned>(size)), pair_count(size - virtual_size) {}
  bool is_paired(Rank rank) const { return rank < 2 * pair_count; }
  int get_virtual_rank(Rank rank) const { return is_paired(rank) ? rank / 2 : rank - pair_count; }
  Rank get_rank(int virtual_rank) const {
    return virtual_rank < pair_count ? 2 * virtual_rank + 1 : virtual_rank + pair_count;
  }
};

// Runs the rounds at `distance` and at twice that as one, in which four ranks exchange their data.
// It combines in the order of those two rounds.
Task allreduce_among_four(const CollectiveCall& call, const Reduction& reduction,
                          const std::byte* local_data, std::byte* result, Bytes size,
                          int distance) {
  const RecursiveDoublingMap rank_map(call.size());
  const int virtual_rank = rank_map.get_virtual_rank(call.get_rank());
  PooledBuffer memory;
  std::byte* const received = memory.reserve(3 * size + 1);
  std::array<ReceiveAwaiter, 3> pending_receives;
  std::array<SendAwaiter, 3> pending_sends;
  for (int i = 0; i < 3; ++i) {
    const Rank peer = rank_map.get_rank(virtual_rank ^ ((i + 1) * distance));
    pending_receives[i] = call.receive(peer, make_byte_buffer(received + i * size, size));
    pending_sends[i] = call.send(peer, make_byte_buffer(local_data, size));
  }
  for (ReceiveAwaiter& pending_receive : pending_receives) co_await pending_receive;
  for (SendAwaiter& pending_send : pending_sends) co_await pending_send;
  const bool is_upper = (virtual_rank & distance) != 0;
  std::byte* const other_pair = received + size;
  combine_in_rank_order(reduction, local_data, received, is_upper, result, size);
  combine_in_rank_order(reduction, other_pair, other_pair + size, is_upper, other_pair, size);
  combine_in_rank_order(reduction, result, other_pair, (virtual_rank & 2 * distance) != 0, result,
                        size);
}

// Runs the rounds from `distance` on. While the later rounds would send more than
// `max_unsplit_bytes` in all, partners exchange halves, each reduces its half recursively, and they
// exchange the results. A small range is exchanged entirely, which is recursive doubling. Both
// combine each element in the same order.
Task allreduce_range(const CollectiveCall& call, const Reduction& reduction,
                     const std::byte* local_data, std::byte* result, std::byte* receive_buffer,
                     Bytes size, int distance, Bytes max_unsplit_bytes) {
  const RecursiveDoublingMap rank_map(call.size());
  const int virtual_rank = rank_map.get_virtual_rank(call.get_rank());
  const Bytes element_size = reduction.get_element_size(size);
  const int later_round_count = std::bit_width<unsigned>(rank_map.virtual_size / distance) - 2;
  const Bytes half_bytes =
      size * later_round_count > max_unsplit_bytes ? size / 2 / element_size * element_size : 0;
  for (; distance < rank_map.virtual_size; distance *= 2, local_data = result) {
    if (half_bytes == 0 && size <= tuning::max_low_latency_bytes &&
        rank_map.virtual_size >= tuning::min_radix_4_allreduce_ranks &&
        distance <= rank_map.virtual_size / 4) {
      co_await allreduce_among_four(call, reduction, local_data, result, size, distance);
      distance *= 2;
      continue;
    }
    const Rank peer = rank_map.get_rank(virtual_rank ^ distance);
    const bool is_upper = (virtual_rank & distance) != 0;
    // While the result holds no data, receiving into it keeps a third buffer out of the caches.
    const auto get_receive_buffer = [&](Bytes offset) {
      return local_data == result ? receive_buffer : result + offset;
    };
    if (half_bytes == 0 || 2 * distance == rank_map.virtual_size) {
      SendAwaiter pending_send = call.send(peer, make_byte_buffer(local_data, size));
      co_await call.receive(peer, make_byte_buffer(get_receive_buffer(0), size));
      co_await pending_send;
      combine_in_rank_order(reduction, local_data, get_receive_buffer(0), is_upper, result, size);
      continue;
    }
    const Bytes kept_offset = is_upper ? half_bytes : 0;
    const Bytes kept_bytes = is_upper ? size - half_bytes : half_bytes;
    const Bytes sent_offset = is_upper ? 0 : half_bytes;
    ReceiveAwaiter pending_receive =
        call.receive(peer, make_byte_buffer(get_receive_buffer(kept_offset), kept_bytes));
    co_await call.send(peer, make_byte_buffer(local_data + sent_offset, size - kept_bytes));
    co_await pending_receive;
    combine_in_rank_order(reduction, local_data + kept_offset, get_receive_buffer(kept_offset),
                          is_upper, result + kept_offset, kept_bytes);
    co_await allreduce_range(call, reduction, result + kept_offset, result + kept_offset,
                             receive_buffer, kept_bytes, 2 * distance, max_unsplit_bytes);
    pending_receive = call.receive(peer, make_byte_buffer(result + sent_offset, size - kept_bytes));
    co_await call.send(peer, make_byte_buffer(result + kept_offset, kept_bytes));
    co_await pending_receive;
    break;
  }
}

Task run_allreduce(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                   Bytes max_unsplit_bytes) {
  if (call.size() == 1) co_return copy_local_block(input, output);
  const Rank rank = call.get_rank();
  const bool is_paired = RecursiveDoublingMap(call.size()).is_paired(rank);
  const Bytes total_bytes = input.size();
  const Bytes segment_bytes = get_segment_bytes(total_bytes, tuning::allreduce_segment_bytes,
                                                reduction.get_element_size(total_bytes));
  StagingBuffer packed_input;
  StagingBuffer sum;
  StagingBuffer receive_buffer;
  Bytes offset = 0;
  do {
    const Bytes size = std::min(segment_bytes, total_bytes - offset);
    const std::byte* local_data = packed_input.get_input_range(input, offset, size);
    std::byte* result = sum.get_output_range(output, offset, size);
    if (is_paired && rank % 2 == 0) {
      co_await call.send(rank + 1, make_byte_buffer(local_data, size));
      co_await call.receive(rank + 1, make_byte_buffer(result, size));
    } else {
      if (is_paired) {
        co_await call.receive(rank - 1, make_byte_buffer(receive_buffer.reserve(size), size));
        combine_in_rank_order(reduction, local_data, receive_buffer.reserve(size), true, result,
                              size);
        local_data = result;
      }
      co_await allreduce_range(call, reduction, local_data, result, receive_buffer.reserve(size),
                               size, 1, max_unsplit_bytes);
      if (is_paired) co_await call.send(rank - 1, make_byte_buffer(result, size));
    }
    sum.write_back(output, offset, size);
  } while ((offset += segment_bytes) < total_bytes);
}

}  // namespace

// In round k, ranks at distance 2^k exchange and combine their partial results.
// Cost: log2 P rounds, each with all the data, and two more if P is not a power of two. Small data
// on many ranks takes half as many rounds, of three messages each.
Task run_allreduce_recursive_doubling(const CollectiveCall& call, const ConstBuffer& input,
                                      const Buffer& output, const Reduction& reduction) {
  return run_allreduce(call, input, output, reduction, std::numeric_limits<Bytes>::max());
}

// Rabenseifner's algorithm: a reduce-scatter by recursive halving, then an allgather by recursive
// doubling. The halving stops at ranges so small that a round's latency dominates.
// Cost: up to 2 log2 P rounds, with twice the data in total.
Task run_allreduce_rabenseifner(const CollectiveCall& call, const ConstBuffer& input,
                                const Buffer& output, const Reduction& reduction) {
  return run_allreduce(call, input, output, reduction,
                       std::min(tuning::max_recursive_doubling_bytes, input.size() - 1));
}

}  // namespace dunlin::coll::p2p
