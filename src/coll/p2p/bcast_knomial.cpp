#include <vector>

#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/tree.hpp"

namespace dunlin::coll::p2p {

// Each rank receives the data from its parent in a k-nomial tree, and sends it to its children.
// Cost: ceil(log_radix P) rounds, each with all the data `radix` - 1 times.
Task run_bcast_knomial(CollectiveCall call, Buffer data, Rank root, int radix) {
  const Tree tree = Tree::make_knomial(call.get_rank(), call.size(), root, radix);
  if (call.get_rank() != root) co_await call.receive(tree.parent, data);
  PooledVector<SendAwaiter> pending_sends;
  for (int i = tree.child_count; i-- > 0;) {
    SendAwaiter message = call.send(tree.child_list[i], data);
    if (message.await_ready()) {
      co_await message;
    } else {
      pending_sends.push_back(std::move(message));
    }
  }
  for (SendAwaiter& message : pending_sends) co_await message;
}

}  // namespace dunlin::coll::p2p
