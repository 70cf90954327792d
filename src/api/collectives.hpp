// Checks the arguments of a collective that are significant on this rank, and resolves
// MPI_IN_PLACE.
#pragma once

#include "api/collective_launch.hpp"
#include "base/checked_arithmetic.hpp"
#include "comm/topology.hpp"

namespace dunlin::api {

// Checks a buffer of `block_count` equal blocks, and returns the first block.
inline Buffer check_blocks(const BufferArgument& argument, int block_count) {
  const Buffer first =
      block_count > 0 ? argument.check() : argument.check(std::min<Count>(argument.count, 0));
  checked_multiply(static_cast<Count>(first.size()), block_count, argument.name, ErrorClass::count);
  return first;
}
template <class Argument>
coll::Blocks check_blocks(const Argument& argument, int block_count) {
  return argument.check(block_count);
}

inline const BufferArgument& get_buffer_argument(const BufferArgument& argument) {
  return argument;
}
template <class Argument>
const BufferArgument& get_buffer_argument(const Argument& argument) {
  return argument.buffer;
}

inline Buffer get_block(const Buffer& first, Rank rank) { return coll::Blocks(first)[rank]; }
inline Buffer get_block(const coll::Blocks& blocks, Rank rank) { return blocks[rank]; }

inline void check_no_alias(const Buffer& a, const Buffer& b) {
  if (a.base == b.base && a.base && a.type == b.type && a.size() != 0 && b.size() != 0) {
    fail(ErrorClass::buffer,
         "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE to work in place");
  }
}

// Returns this rank's send or receive block. For MPI_IN_PLACE it is the rank's block of
// `all_blocks`.
template <class AllBlocks>
Buffer check_local_block(const BufferArgument& local_block, const AllBlocks& all_blocks,
                         const Comm& comm) {
  if (comm.is_inter()) return local_block.check();
  const Buffer block = get_block(all_blocks, comm.get_rank());
  if (local_block.in_place) return block;
  const Buffer checked = local_block.check();
  check_no_alias(checked, block);
  return checked;
}

// The checked buffers of a gather or scatter.
template <class Argument>
struct RootedBuffers {
  decltype(check_blocks(std::declval<Argument>(), 0)) all_blocks;
  Buffer local_block;

  RootedBuffers(const Argument& all_argument, const BufferArgument& local_argument, Rank root,
                const Comm& comm) {
    const bool is_root = root == (comm.is_inter() ? root_self : comm.get_rank());
    if (is_root) all_blocks = check_blocks(all_argument, comm.get_peer_count());
    if (root >= 0) {
      local_block =
          is_root ? check_local_block(local_argument, all_blocks, comm) : local_argument.check();
    }
  }
};

template <class Form>
void bcast(Form form, const BufferArgument& data, Rank root, Comm& comm) {
  launch_collective(form, comm, coll::bcast, root == proc_null ? Buffer{} : data.check(), root);
}

template <class Form, class Collective, class Argument>
void gather(Form form, Collective collective, const BufferArgument& send, const Argument& receive,
            Rank root, Comm& comm) {
  RootedBuffers buffers(receive, send, root, comm);
  launch_collective(form, comm, collective, buffers.local_block, std::move(buffers.all_blocks),
                    root);
}

template <class Form, class Collective, class Argument>
void scatter(Form form, Collective collective, const Argument& send, const BufferArgument& receive,
             Rank root, Comm& comm) {
  RootedBuffers buffers(send, receive, root, comm);
  launch_collective(form, comm, collective, std::move(buffers.all_blocks), buffers.local_block,
                    root);
}

template <class Form, class Collective, class Argument>
void allgather(Form form, Collective collective, const BufferArgument& send,
               const Argument& receive, Comm& comm) {
  auto all_blocks = check_blocks(receive, comm.get_peer_count());
  Buffer local_block = check_local_block(send, all_blocks, comm);
  // mpi4py releases the send buffer of MPI_Iallgatherv before the request completes.
  if (std::is_same_v<Form, Nonblocking> && !std::is_same_v<Argument, BufferArgument> &&
      !comm.is_inter() && !send.in_place) {
    if (const Buffer block = get_block(all_blocks, comm.get_rank());
        block.size() == local_block.size()) {
      copy_packed(std::exchange(local_block, block), block, block.size());
    }
  }
  launch_collective(form, comm, collective, local_block, std::move(all_blocks));
}

template <class Form, class Collective, class InPlace, class Argument>
void alltoall(Form form, Collective collective, InPlace in_place, const Argument& send,
              const Argument& receive, Comm& comm) {
  auto receive_blocks = check_blocks(receive, comm.get_peer_count());
  if (get_buffer_argument(send).in_place && !comm.is_inter()) {
    return launch_collective(form, comm, in_place, std::move(receive_blocks));
  }
  auto send_blocks = check_blocks(send, comm.get_peer_count());
  if (!comm.is_inter()) {
    check_no_alias(get_block(send_blocks, comm.get_rank()),
                   get_block(receive_blocks, comm.get_rank()));
  }
  launch_collective(form, comm, collective, std::move(send_blocks), std::move(receive_blocks));
}

// The input of a reduction of `count` elements into `output`.
[[gnu::always_inline]] inline Buffer check_input(const Operands& operands, Count count,
                                                 const Buffer& output, const Comm& comm) {
  if (operands.send.in_place && !comm.is_inter()) return operands.receive.check(count);
  const Buffer input = operands.send.check(count);
  if (!comm.is_inter()) check_no_alias(input, output);
  return input;
}

template <class Form, class Collective, class... ExtraArguments>
[[gnu::always_inline]] inline void launch_reduction(Form form, Comm& comm, Collective collective,
                                                    const Buffer& input, const Buffer& output,
                                                    const Op& op,
                                                    ExtraArguments... extra_arguments) {
  if (op.get_index() >= static_cast<std::uint32_t>(OpId::replace)) check_reduction_op(op);
  // A persistent request resolves its operation at each start, and should fail before that.
  if constexpr (std::is_same_v<Form, Persistent>) Reduction(op, *input.type);
  launch_collective(form, comm, collective, input, output, std::cref(op),
                    std::move(extra_arguments)...);
}

inline Buffer make_ignored_buffer(const Buffer& other) {
  return {nullptr, other.count, other.type};
}

template <class Form>
void reduce(Form form, const Operands& operands, const Op& op, Rank root, Comm& comm) {
  if (root == proc_null) {
    return launch_collective(form, comm, coll::reduce, Buffer{}, Buffer{},
                             std::cref(Op::get_named(OpId::bor)), root);
  }
  if (root == (comm.is_inter() ? root_self : comm.get_rank())) {
    const Buffer output = operands.receive.check();
    const Buffer input =
        root < 0 ? make_ignored_buffer(output) : check_input(operands, output.count, output, comm);
    return launch_reduction(form, comm, coll::reduce, input, output, op, root);
  }
  const Buffer input = operands.send.check();
  launch_reduction(form, comm, coll::reduce, input, make_ignored_buffer(input), op, root);
}

template <class Form, class Collective>
[[gnu::always_inline]] inline void reduce_on_all_ranks(Form form, Collective collective,
                                                       const Operands& operands, const Op& op,
                                                       Comm& comm) {
  const Buffer output = operands.receive.check();
  launch_reduction(form, comm, collective, check_input(operands, output.count, output, comm),
                   output, op);
}

template <class Form>
void exscan(Form form, const Operands& operands, const Op& op, Comm& comm) {
  if (comm.get_rank() > 0 || operands.send.in_place || operands.receive.base) {
    return reduce_on_all_ranks(form, coll::exscan, operands, op, comm);
  }
  const Buffer input = operands.send.check();
  launch_reduction(form, comm, coll::exscan, input, make_ignored_buffer(input), op);
}

// Without `counts`, each rank gets the count of `operands`.
template <class Form>
void reduce_scatter(Form form, const Operands& operands, std::vector<Count> counts, const Op& op,
                    Comm& comm) {
  const Buffer output =
      operands.receive.check(counts.empty() ? operands.receive.count : counts[comm.get_rank()]);
  const char* const description = "the sum of the receive counts";
  Count total_count = counts.empty() ? checked_multiply(output.count, comm.get_size(), description,
                                                        ErrorClass::count)
                                     : 0;
  for (const Count count : counts) {
    total_count = checked_add(total_count, count, description, ErrorClass::count);
  }
  launch_reduction(form, comm, coll::reduce_scatter,
                   check_input(operands, total_count, output, comm), output, op, std::move(counts));
}

inline coll::Neighborhood get_neighborhood(const Comm& comm) {
  const Topology& topology = get_topology(comm);
  return {topology.sources, topology.destinations, topology.kind == TopologyKind::cartesian};
}

template <class Form, class Argument>
void neighbor_allgather(Form form, const BufferArgument& send, const Argument& receive,
                        Comm& comm) {
  const coll::Neighborhood neighborhood = get_neighborhood(comm);
  launch_collective(
      form, comm, coll::exchange_with_neighbors, neighborhood,
      coll::Blocks::repeat(check_blocks(send, neighborhood.destinations.empty() ? 0 : 1)),
      check_blocks(receive, std::ssize(neighborhood.sources)));
}

template <class Form, class Argument>
void neighbor_alltoall(Form form, const Argument& send, const Argument& receive, Comm& comm) {
  const coll::Neighborhood neighborhood = get_neighborhood(comm);
  launch_collective(form, comm, coll::exchange_with_neighbors, neighborhood,
                    check_blocks(send, std::ssize(neighborhood.destinations)),
                    check_blocks(receive, std::ssize(neighborhood.sources)));
}

}  // namespace dunlin::api
