// The collectives of an intercommunicator. `call` addresses the local group.
#pragma once

#include "coll/call.hpp"
#include "coll/collectives.hpp"

namespace dunlin::coll::intercomm {

// leader_exchange.cpp
Task run_bcast(CollectiveCall call, Buffer data, Rank root);
Task run_reduce(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
                Rank root);
Task run_allreduce(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction);
// `input_blocks` has the sizes of the local group's results.
Task run_reduce_scatter(CollectiveCall call, ConstBuffer input, Blocks input_blocks, Buffer output,
                        Reduction reduction);

// linear.cpp
Task run_gather(const CollectiveCall& call, const ConstBuffer& local_data, Blocks all_blocks,
                Rank root);
Task run_scatter(const CollectiveCall& call, Blocks all_blocks, const Buffer& local_data,
                 Rank root);
Task run_alltoall(const CollectiveCall& call, Blocks send_blocks, Blocks receive_blocks);

}  // namespace dunlin::coll::intercomm
