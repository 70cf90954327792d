#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/tree.hpp"

namespace dunlin::coll::p2p {

// A reduce and a broadcast. Cost: 2 ceil(log_radix P) rounds, but only 2 (P - 1) messages.
Task run_allreduce_knomial(CollectiveCall call, ConstBuffer input, Buffer output,
                           Reduction reduction) {
  const int radix = get_low_latency_radix(call.size());
  co_await run_reduce_knomial(call, input, output, reduction, 0, radix);
  co_await run_bcast_knomial(call, output, 0, radix);
}

}  // namespace dunlin::coll::p2p
