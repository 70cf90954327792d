// The algorithms that exchange messages. They work for any processes and need no setup. Reductions
// work on the packed form, and combine only adjacent rank ranges, with the lower range on the left.
// Each has its own file, which states its cost for P ranks.
#pragma once

#include <optional>

#include "coll/call.hpp"
#include "coll/collectives.hpp"
#include "coll/segments.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll::p2p {

Task run_barrier_dissemination(CollectiveCall call);

// The radix is 2 or `get_low_latency_radix`.
Task run_bcast_knomial(CollectiveCall call, Buffer data, Rank root, int radix = 2);
Task run_bcast_double_tree(CollectiveCall call, Buffer data, Rank root);

// The binomial algorithms require blocks of the size in the call's signature.
Task run_gather_binomial(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks, Rank root);
Task run_gather_linear(const CollectiveCall& call, const ConstBuffer& local_data, Blocks all_blocks,
                       Rank root);
Task run_scatter_binomial(CollectiveCall call, Blocks all_blocks, Buffer local_data, Rank root);
Task run_scatter_linear(const CollectiveCall& call, Blocks all_blocks, const Buffer& local_data,
                        Rank root);

Task run_allgather_bruck(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks);
Task run_allgather_ring(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks);

// Requires equal-sized blocks.
Task run_alltoall_bruck(CollectiveCall call, Blocks send_blocks, Blocks receive_blocks);
// Sends block i to rank i, and receives block i from it. Either direction may be absent.
Task run_alltoall_scattered(CollectiveCall call, std::optional<Blocks> send_blocks,
                            std::optional<Blocks> receive_blocks);
Task run_alltoall_pairwise(CollectiveCall call, Blocks data);
Task run_neighbor_linear(CollectiveCall call, Neighborhood edges, Blocks send_blocks,
                         Blocks receive_blocks);

Task run_reduce_knomial(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                        Rank root, int radix = 2);
Task run_allreduce_knomial(CollectiveCall call, ConstBuffer input, Buffer output,
                           Reduction reduction);
Task run_allreduce_recursive_doubling(const CollectiveCall& call, const ConstBuffer& input,
                                      const Buffer& output, const Reduction& reduction);
Task run_allreduce_rabenseifner(const CollectiveCall& call, const ConstBuffer& input,
                                const Buffer& output, const Reduction& reduction);
Task run_scan_linear(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                     bool is_inclusive);
Task run_scan_recursive_doubling(CollectiveCall call, ConstBuffer input, Buffer output,
                                 Reduction reduction, bool is_inclusive);
// `input_blocks` partitions `input`.
Task run_reduce_scatter_by_allreduce(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                     Buffer output, Reduction reduction);
Task run_reduce_scatter_pairwise(CollectiveCall call, Blocks input, Buffer output,
                                 Reduction reduction);

// These reorder the operands, so they require a commutative operation.
Task run_reduce_double_tree(CollectiveCall call, ConstBuffer input, Buffer output,
                            Reduction reduction, Rank root);
Task run_allreduce_bruck(CollectiveCall call, ConstBuffer input, Buffer output,
                         Reduction reduction);
Task run_reduce_scatter_bruck(CollectiveCall call, Blocks input, Buffer output,
                              Reduction reduction);

}  // namespace dunlin::coll::p2p
