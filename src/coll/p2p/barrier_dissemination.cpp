#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// After round k, each rank has synchronized with the 2^(k+1) - 1 ranks before it.
// Cost: ceil(log2 P) rounds of one zero-byte message each.
Task run_barrier_dissemination(CollectiveCall call) {
  for (int distance = 1; distance < call.size(); distance *= 2) {
    SendAwaiter pending_send = call.send(call.get_rank_after(distance), {});
    co_await call.receive(call.get_rank_before(distance), {});
    co_await pending_send;
  }
}

}  // namespace dunlin::coll::p2p
