#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// In place: in round k, two ranks whose sum is k modulo P swap their blocks.
// Cost: P rounds, and temporary memory for one block.
Task run_alltoall_pairwise(CollectiveCall call, Blocks data) {
  StagingBuffer staging;
  for (int round = 0; round < call.size(); ++round) {
    const Rank peer = (round - call.get_rank() + call.size()) % call.size();
    const Buffer block = data[peer];
    if (peer == call.get_rank() ||
        (block.size() == 0 && call.get_signature().kind == Kind::alltoallv))
      continue;
    const Buffer saved = make_byte_buffer(staging.reserve(block.size()), block.size());
    pack(block, 0, {saved.base, block.size()});
    ReceiveAwaiter pending_receive = call.receive(peer, block);
    co_await call.send(peer, saved);
    co_await pending_receive;
  }
}

}  // namespace dunlin::coll::p2p
