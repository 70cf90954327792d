// Every collective, as a Task: `run` it, `start` it or await it (engine/request/task_request.hpp).
// A collective takes its call number when its function is called. It may do some or all of its work
// there, and may throw from there. Its Task must then be run to completion. The team, the buffers,
// their datatypes and the operation must stay valid until then.
//
// A Task that calls collectives later, while the program starts others, needs a branch:
//
//   Task run_steps(Team team, ...) { co_await allreduce(team, ...); co_await bcast(team, ...); }
//   start(vci, owner, run_steps(comm.get_team().create_branch(), ...));
// To work in place, pass the same memory twice: in a reduction the same buffer, and in a gather or
// scatter the rank's own block of `all_blocks`. A rank ignores the arguments that the standard
// declares insignificant. On an intercommunicator a root is MPI_ROOT, `proc_null` or a remote rank.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/pool.hpp"
#include "coll/team.hpp"
#include "datatype/buffer.hpp"
#include "datatype/op.hpp"
#include "engine/request/task.hpp"

namespace dunlin::coll {

// A block for each peer.
class Blocks {
 public:
  Blocks() = default;
  // Equal-sized, adjacent blocks that start with `first`.
  Blocks(const Buffer& first) : first_(first), stride_(first.count) {}
  Blocks(const ConstBuffer& first) : Blocks(to_mutable_buffer(first)) {}
  Blocks(PooledVector<Buffer> block_list) : block_list_(std::move(block_list)) {}
  // The same block for every peer.
  static Blocks repeat(const ConstBuffer& block) {
    Blocks blocks(block);
    blocks.stride_ = 0;
    return blocks;
  }

  Buffer operator[](int i) const {
    return block_list_.empty() ? first_.slice(i * stride_, first_.count) : block_list_[i];
  }
  // Every listed block, or the first of equal-sized ones.
  std::span<const Buffer> get_distinct_blocks() const {
    return block_list_.empty() ? std::span(&first_, 1) : std::span(block_list_);
  }
  // The total size of the first `block_count` blocks.
  Bytes count_bytes(int block_count) const {
    Bytes size = 0;
    for (int i = 0; i < block_count; ++i) size += (*this)[i].size();
    return size;
  }
  Bytes get_max_bytes() const {
    Bytes size = 0;
    for (const Buffer& block : get_distinct_blocks()) size = std::max(size, block.size());
    return size;
  }

 private:
  Buffer first_;
  Count stride_ = 0;
  PooledVector<Buffer> block_list_;
};

// Applies DUNLIN_COLL_ALGORITHM, and throws if it is invalid. No collective may be running.
void initialize();

// The reduction of bytes that barriers and agreement use.
inline Reduction make_bitwise_or() { return {Op::get_named(OpId::bor), Datatype::get_byte_type()}; }

Task barrier(Team& team);
Task bcast(Team& team, const Buffer& data, Rank root);

// In these, a buffer with one block for each rank is passed as its first block.
Task gather(Team& team, const ConstBuffer& local_data, const Buffer& all_blocks, Rank root);
Task scatter(Team& team, const ConstBuffer& all_blocks, const Buffer& local_data, Rank root);
Task allgather(Team& team, const ConstBuffer& local_data, const Buffer& all_blocks);
Task alltoall(Team& team, const ConstBuffer& send_blocks, const Buffer& receive_blocks);

Task gatherv(Team& team, const ConstBuffer& local_data, Blocks all_blocks, Rank root);
Task scatterv(Team& team, Blocks all_blocks, const Buffer& local_data, Rank root);
Task allgatherv(Team& team, const ConstBuffer& local_data, Blocks all_blocks);
// MPI_Alltoallw too.
Task alltoallv(Team& team, Blocks send_blocks, Blocks receive_blocks);

Task alltoall_in_place(Team& team, const Buffer& data);
Task alltoallv_in_place(Team& team, Blocks data);

// `input` and `output` have the same count and type, also where one of them is ignored.
Task reduce(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op, Rank root);
Task allreduce(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op);
Task scan(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op);
Task exscan(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op);

// `input` is the entire vector. Rank i receives `counts[i]` elements, or `output.count` if `counts`
// is empty.
Task reduce_scatter(Team& team, const ConstBuffer& input, const Buffer& output, const Op& op,
                    const std::vector<Count>& counts = {});

// A rank's edges in a virtual topology. Ranks may repeat, or be `proc_null`.
struct Neighborhood {
  std::span<const Rank> sources;
  std::span<const Rank> destinations;
  // In a Cartesian topology, data sent in one direction arrives from the opposite one.
  bool is_cartesian = false;
};

// All neighborhood collectives: send block i goes to destination i, and receive block i comes from
// source i.
Task exchange_with_neighbors(Team& team, Neighborhood edges, Blocks send_blocks,
                             Blocks receive_blocks);

// A final barrier on the team. If no collective of any team can follow in this process (`is_last`),
// it also throws on any mismatch that no rank has reported yet.
Task finalize_team(Team& team, bool is_last);

}  // namespace dunlin::coll
