// Each entry point tries the small-message path, and otherwise passes its signature and arguments
// to the general path.
#include "coll/collectives.hpp"

#include "coll/dispatch.hpp"
#include "coll/shm/small_message.hpp"

namespace dunlin::coll {
namespace {

// The groups of an intercommunicator differ in their root argument and in their sizes.
Signature make_signature(const Team& team, Kind kind, Rank root,
                         Bytes bytes = Signature::unknown_bytes,
                         const ConstBuffer& typed_data = {}) {
  return team.is_inter() ? Signature{kind}
                         : Signature{kind, root, bytes, Signature::get_type_hash(typed_data)};
}

// Whether `block_count` blocks from `first` on are contiguous, and each has the size of `block`.
bool has_contiguous_blocks(const ConstBuffer& first, const ConstBuffer& block, int block_count) {
  return first.size() == block.size() && first.slice(0, first.count * block_count).is_contiguous();
}

// The blocks of a reduce-scatter's input.
Blocks split_into_blocks(const ConstBuffer& input, const Buffer& output,
                         const std::vector<Count>& counts) {
  if (counts.empty()) return input.slice(0, output.count);
  PooledVector<Buffer> blocks;
  Count first = 0;
  for (const Count count : counts) {
    blocks.push_back(to_mutable_buffer(input.slice(first, count)));
    first += count;
  }
  return blocks;
}

// Out of line, so that the small-message path needs no stack space for the arguments.
[[gnu::noinline]] Task dispatch_reduction(Team& team, Kind kind, const ConstBuffer& input,
                                          const Buffer& output, const Reduction& reduction, OpId op,
                                          Rank root = all_ranks) {
  const Signature signature = kind != Kind::reduce ? Signature{kind, proc_null, input, op}
                              : team.is_inter()    ? Signature{kind}
                                                   : Signature{kind, root, input, op};
  return dispatch_collective(team, signature,
                             make_reduction_arguments(input, output, reduction, root));
}

Task dispatch_alltoall(Team& team, const ConstBuffer& send_blocks, const Buffer& receive_blocks,
                       bool is_in_place) {
  const Bytes block_bytes = receive_blocks.size();
  return dispatch_collective(
      team, make_signature(team, Kind::alltoall, proc_null, block_bytes, receive_blocks),
      {.input_blocks = send_blocks,
       .output_blocks = receive_blocks,
       .bytes = block_bytes,
       .is_in_place = is_in_place});
}

Task start_scan(Team& team, Kind kind, const ConstBuffer& input, const Buffer& output,
                const Op& op) {
  const Reduction reduction(op, *input.type);
  if (ShmContext* context =
          small_message::select_reduction_context(team, kind, input, output, reduction)) {
    return small_message::run_scan(*context, team, kind, input, output, reduction.get_kernel(),
                                   op.get_id());
  }
  return dispatch_reduction(team, kind, input, output, reduction, op.get_id());
}

}  // namespace

Task barrier(Team& team) {
  if (ShmContext* context = small_message::select_context(team, Kind::barrier, {})) {
    return small_message::run_barrier(*context, team);
  }
  return dispatch_collective(team, {Kind::barrier}, {});
}

Task bcast(Team& team, const Buffer& data, Rank root) {
  if (ShmContext* context = small_message::select_context(team, Kind::bcast, data)) {
    return small_message::run_bcast(*context, team, data, root);
  }
  return dispatch_collective(team, make_signature(team, Kind::bcast, root, data.size(), data),
                             make_bcast_arguments(data, root));
}

Task gather(Team& team, const ConstBuffer& local_data, const Buffer& all_blocks, Rank root) {
  const bool is_root = root == team.get_rank();
  if (ShmContext* context = small_message::select_context(team, Kind::gather, local_data);
      context && (!is_root || has_contiguous_blocks(all_blocks, local_data, team.size()))) {
    return small_message::run_gather(*context, team, local_data, all_blocks.data(), root);
  }
  const Bytes block_bytes = is_root ? all_blocks.size() : local_data.size();
  return dispatch_collective(
      team, make_signature(team, Kind::gather, root, block_bytes, local_data),
      {.input = local_data, .output_blocks = all_blocks, .root = root, .bytes = block_bytes});
}

Task scatter(Team& team, const ConstBuffer& all_blocks, const Buffer& local_data, Rank root) {
  const bool is_root = root == team.get_rank();
  if (ShmContext* context =
          small_message::select_context(team, Kind::scatter, local_data, team.size() - 1);
      context && (!is_root || has_contiguous_blocks(all_blocks, local_data, team.size()))) {
    return small_message::run_scatter(*context, team, all_blocks.data(), local_data, root);
  }
  const Bytes block_bytes = is_root ? all_blocks.size() : local_data.size();
  return dispatch_collective(
      team, make_signature(team, Kind::scatter, root, block_bytes, local_data),
      {.output = local_data, .input_blocks = all_blocks, .root = root, .bytes = block_bytes});
}

Task gatherv(Team& team, const ConstBuffer& local_data, Blocks all_blocks, Rank root) {
  return dispatch_collective(
      team, make_signature(team, Kind::gatherv, root),
      {.input = local_data, .output_blocks = std::move(all_blocks), .root = root});
}

Task scatterv(Team& team, Blocks all_blocks, const Buffer& local_data, Rank root) {
  return dispatch_collective(
      team, make_signature(team, Kind::scatterv, root),
      {.output = local_data, .input_blocks = std::move(all_blocks), .root = root});
}

Task allgather(Team& team, const ConstBuffer& local_data, const Buffer& all_blocks) {
  if (ShmContext* context = small_message::select_context(team, Kind::allgather, local_data);
      context && has_contiguous_blocks(all_blocks, local_data, team.size())) {
    return small_message::run_gather(*context, team, local_data, all_blocks.data(), all_ranks);
  }
  return dispatch_collective(
      team, make_signature(team, Kind::allgather, proc_null, all_blocks.size(), local_data),
      {.input = local_data, .output_blocks = all_blocks, .bytes = all_blocks.size()});
}

Task allgatherv(Team& team, const ConstBuffer& local_data, Blocks all_blocks) {
  const Bytes total_bytes = team.is_inter() ? 0 : all_blocks.count_bytes(team.size());
  const Bytes max_block_bytes = all_blocks.get_max_bytes();
  return dispatch_collective(
      team, make_signature(team, Kind::allgatherv, proc_null, total_bytes),
      {.input = local_data, .output_blocks = std::move(all_blocks), .bytes = max_block_bytes});
}

Task alltoall(Team& team, const ConstBuffer& send_blocks, const Buffer& receive_blocks) {
  if (ShmContext* context =
          small_message::select_context(team, Kind::alltoall, receive_blocks, team.size() - 1);
      context && has_contiguous_blocks(send_blocks, receive_blocks, team.size()) &&
      has_contiguous_blocks(receive_blocks, receive_blocks, team.size())) {
    return small_message::run_scatter(*context, team, send_blocks.data(), receive_blocks,
                                      all_ranks);
  }
  return dispatch_alltoall(team, send_blocks, receive_blocks, false);
}

Task alltoall_in_place(Team& team, const Buffer& data) {
  return dispatch_alltoall(team, data, data, true);
}

Task alltoallv(Team& team, Blocks send_blocks, Blocks receive_blocks) {
  return dispatch_collective(
      team, {Kind::alltoallv},
      {.input_blocks = std::move(send_blocks), .output_blocks = std::move(receive_blocks)});
}

Task alltoallv_in_place(Team& team, Blocks data) {
  return dispatch_collective(team, {Kind::alltoallv},
                             {.output_blocks = std::move(data), .is_in_place = true});
}

Task reduce(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op, Rank root) {
  const Reduction reduction(op, *input.type);
  if (ShmContext* context =
          small_message::select_reduction_context(team, Kind::reduce, input, output, reduction)) {
    return small_message::run_reduce(*context, team, input, output, reduction.get_kernel(),
                                     op.get_id(), root);
  }
  return dispatch_reduction(team, Kind::reduce, input, output, reduction, op.get_id(), root);
}

Task allreduce(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op) {
  const Reduction reduction(op, *input.type);
  if (ShmContext* context = small_message::select_reduction_context(team, Kind::allreduce, input,
                                                                    output, reduction)) {
    return small_message::run_reduce(*context, team, input, output, reduction.get_kernel(),
                                     op.get_id(), all_ranks);
  }
  return dispatch_reduction(team, Kind::allreduce, input, output, reduction, op.get_id());
}

Task scan(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op) {
  return start_scan(team, Kind::scan, input, output, op);
}

Task exscan(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op) {
  return start_scan(team, Kind::exscan, input, output, op);
}

Task reduce_scatter(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op,
                    const std::vector<Count>& counts) {
  const Reduction reduction(op, *input.type);
  Blocks blocks = split_into_blocks(input, output, counts);
  const Bytes max_block_bytes = blocks.get_max_bytes();
  return dispatch_collective(team, {Kind::reduce_scatter, proc_null, input, op.get_id()},
                             {.input = input,
                              .output = output,
                              .input_blocks = std::move(blocks),
                              .reduction = reduction,
                              .bytes = max_block_bytes});
}

Task exchange_with_neighbors(Team& team, Neighborhood edges, Blocks send_blocks,
                             Blocks receive_blocks) {
  return dispatch_collective(team, {Kind::neighbor},
                             {.input_blocks = std::move(send_blocks),
                              .output_blocks = std::move(receive_blocks),
                              .edges = edges});
}

}  // namespace dunlin::coll
