// The algorithms among the ranks of one shared-memory context. Roots and blocks are numbered by
// local rank, and `all_ranks` as a root means that every rank receives the result. Each file states
// the cost of its algorithms for P ranks.
#pragma once

#include <algorithm>
#include <optional>

#include "coll/collectives.hpp"
#include "coll/segments.hpp"
#include "coll/shm/call_ticket.hpp"
#include "coll/tuning.hpp"
#include "memory/shared_copy.hpp"

namespace dunlin::coll::shared_memory {

// `block_bytes` is the size of the largest block.
Task run_barrier_flat(const CallTicket& ticket);
Task run_bcast_flat(const CallTicket& ticket, const Buffer& data, int root);
Task run_gather_flat(const CallTicket& ticket, const ConstBuffer& local_data, Blocks all_blocks,
                     Bytes block_bytes, int root);
Task run_scatter_flat(const CallTicket& ticket, const ConstBuffer& all_blocks,
                      const Buffer& local_data, Bytes block_bytes, int root);
Task run_alltoall_flat(const CallTicket& ticket, const ConstBuffer& send_blocks,
                       const Buffer& receive_blocks, bool is_in_place);
Task run_reduce_flat(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                     const Reduction& reduction, int root);
Task run_scan_flat(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                   const Reduction& reduction, bool is_inclusive);
Task run_reduce_scatter_flat(const CallTicket& ticket, Blocks input, const Buffer& output,
                             Bytes block_bytes, const Reduction& reduction);

Task run_bcast_tree(CallTicket ticket, Buffer data, int root);
Task run_reduce_tree(CallTicket ticket, ConstBuffer input, Buffer output, Reduction reduction,
                     int root);

Task run_reduce_ring(const CallTicket& ticket, const ConstBuffer& input, const Buffer& output,
                     const Reduction& reduction, int root);
Task run_reduce_scatter_ring(const CallTicket& ticket, Blocks input, const Buffer& output,
                             Bytes block_bytes, const Reduction& reduction);
Bytes get_ring_segment_bytes(const ShmShape& shape, Bytes total_bytes, const Reduction& reduction);

Task run_allreduce_shared_result(CallTicket ticket, ConstBuffer input, Buffer output,
                                 Reduction reduction);

Task run_scan_chain(CallTicket ticket, ConstBuffer input, Buffer output, Reduction reduction,
                    bool is_inclusive);

// Blocks of any sizes from each of `writer_ranks` to all ranks. Only a writer has `send_blocks`.
Task run_alltoallv_packed(CallTicket ticket, std::optional<Blocks> send_blocks,
                          Blocks receive_blocks, RankRange writer_ranks);
Task run_scatter_packed(const CallTicket& ticket, Blocks all_blocks, const Buffer& local_data,
                        int root);
bool fits_offset_table(const ShmShape& shape);

// `transfer` moves the data as a message from `sender`, and must not have started.
Task run_pair_message(const CallTicket& ticket, int sender, Task transfer);

inline ConstBuffer join_blocks(const ConstBuffer& first, int block_count) {
  return first.slice(0, first.count * block_count);
}

// The share of a staging buffer for each reader, where each gets a different block.
inline Bytes get_max_per_rank_bytes(const ShmShape& shape) {
  return shape.get_max_publish_bytes() / (shape.size() - 1);
}

// The multiple at which to partition a reduction among ranks. It avoids false sharing if it can.
inline Bytes get_partition_unit(Bytes element_size) {
  return false_sharing_size % element_size == 0 ? false_sharing_size : element_size;
}

// The chunk size for data that flows one way. Smaller chunks let the readers start sooner, unless
// they first have to be scheduled.
inline Bytes get_pipeline_chunk_bytes(const ShmShape& shape, Bytes total_bytes) {
  const Bytes max_bytes = shape.get_max_publish_bytes();
  if (shape.is_oversubscribed()) return max_bytes;
  const Bytes min_bytes = shape.get_capabilities().prefers_cma ? 2 * tuning::min_cma_bytes
                                                               : tuning::min_pipeline_chunk_bytes;
  return std::clamp(
      round_up(total_bytes / tuning::pipeline_chunk_count, tuning::pipeline_chunk_alignment),
      std::min(min_bytes, max_bytes), max_bytes);
}

}  // namespace dunlin::coll::shared_memory
