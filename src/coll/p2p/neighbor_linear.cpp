#include <vector>

#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// Messages between two ranks match in edge order. In a Cartesian topology one rank can be the
// neighbor on both sides, and what it sends in the negative direction arrives from the positive
// one. Cost: one message per edge.
Task run_neighbor_linear(CollectiveCall call, Neighborhood edges, Blocks send_blocks,
                         Blocks receive_blocks) {
  PooledVector<ReceiveAwaiter> pending_receives(edges.sources.size());
  PooledVector<SendAwaiter> pending_sends(edges.destinations.size());
  for (int i = 0; i < std::ssize(pending_receives); ++i) {
    const int edge = edges.is_cartesian ? i ^ 1 : i;
    if (edges.sources[edge] != proc_null) {
      pending_receives[i] = call.receive(edges.sources[edge], receive_blocks[edge]);
    }
  }
  for (int i = 0; i < std::ssize(pending_sends); ++i) {
    if (edges.destinations[i] != proc_null) {
      pending_sends[i] = call.send(edges.destinations[i], send_blocks[i]);
    }
  }
  for (ReceiveAwaiter& pending_receive : pending_receives) co_await pending_receive;
  for (SendAwaiter& message : pending_sends) co_await message;
}

}  // namespace dunlin::coll::p2p
