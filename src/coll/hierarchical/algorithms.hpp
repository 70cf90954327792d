// The two-level collectives of a team that spans nodes, for any placement. Those that take no
// NodeLevel use only messages, also within a node. N is the number of nodes.
#pragma once

#include "coll/collectives.hpp"
#include "coll/hierarchical/node_level.hpp"
#include "datatype/op.hpp"

namespace dunlin::coll::hierarchical {

Task run_bcast(CollectiveCall call, NodeLevel node_level, Buffer data, Rank root);
// An allreduce if `root` is `all_ranks`.
Task run_reduce(CollectiveCall call, NodeLevel node_level, ConstBuffer input, Buffer output,
                Reduction reduction, Rank root);

// Also their vector forms.
Task run_gather(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks, Rank root);
Task run_scatter(CollectiveCall call, Blocks all_blocks, Buffer local_data, Rank root);
// The largest block that those two aggregate.
Bytes get_max_gathered_block_bytes(int rank_count);

Task run_allgather(CollectiveCall call, NodeLevel node_level, ConstBuffer local_data,
                   Blocks all_blocks, Bytes max_block_bytes);
Task run_allgather_multi_leader(CollectiveCall call, ConstBuffer local_data, Blocks all_blocks);

// Requires equal-sized blocks.
Task run_alltoall(CollectiveCall call, Blocks send_blocks, Blocks receive_blocks);
// Works in place without `send_blocks`. Requires `supports_alltoallv`.
Task run_alltoallv(CollectiveCall call, std::optional<Blocks> send_blocks, Blocks receive_blocks);
bool supports_alltoallv(const NodeMap& nodes);
// The largest block that an alltoall can aggregate in a bounded amount of memory.
Bytes get_max_exchanged_block_bytes(Team& team);

// Requires consecutive ranks on each node.
Task run_scan(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
              Kind kind);

// These require a commutative operation. `input_blocks` partitions `input`.
Task run_reduce_scatter(CollectiveCall call, Blocks input_blocks, Buffer output,
                        Reduction reduction);
Task run_reduce_scatter_by_leaders(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                   Buffer output, Reduction reduction);
Task run_reduce_scatter_by_allreduce(CollectiveCall call, ConstBuffer input, Blocks input_blocks,
                                     Buffer output, Reduction reduction);

}  // namespace dunlin::coll::hierarchical
