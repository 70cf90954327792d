#include <algorithm>
#include <vector>

#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::p2p {

// Within a group, round k pairs a rank with those at distance k, which spreads the load, and the
// number of messages in flight is bounded. Between two groups all messages start at once.
// Cost: one message to and from each rank, except for the empty blocks of an alltoallv.
Task run_alltoall_scattered(CollectiveCall call, std::optional<Blocks> send_blocks,
                            std::optional<Blocks> receive_blocks) {
  const bool is_intracomm = call.get_rank() >= 0;
  const int rank_count = call.size();
  const bool has_local_block = is_intracomm && receive_blocks && send_blocks;
  if (has_local_block && rank_count == 1) copy_local_block((*send_blocks)[0], (*receive_blocks)[0]);
  const bool skips_empty_blocks = is_intracomm && call.get_signature().kind == Kind::alltoallv;
  const int window = is_intracomm ? tuning::max_pending_rounds : rank_count;
  PooledVector<ReceiveAwaiter> pending_receives(receive_blocks ? std::min(window, rank_count) : 0);
  PooledVector<SendAwaiter> pending_sends(send_blocks ? std::min(window, rank_count) : 0);
  for (int first = is_intracomm ? 1 : 0; first < rank_count; first += window) {
    const int rounds = std::min(window, rank_count - first);
    for (int i = 0; receive_blocks && i < rounds; ++i) {
      const Rank from = is_intracomm ? call.get_rank_before(first + i) : i;
      const Buffer block = (*receive_blocks)[from];
      pending_receives[i] =
          skips_empty_blocks && block.size() == 0 ? ReceiveAwaiter() : call.receive(from, block);
    }
    for (int i = 0; send_blocks && i < rounds; ++i) {
      const Rank to = is_intracomm ? call.get_rank_after(first + i) : i;
      const Buffer block = (*send_blocks)[to];
      if (!skips_empty_blocks || block.size() > 0) pending_sends[i] = call.send(to, block);
    }
    if (has_local_block && first == 1) {
      copy_local_block((*send_blocks)[call.get_rank()], (*receive_blocks)[call.get_rank()]);
    }
    for (ReceiveAwaiter& pending_receive : pending_receives) co_await pending_receive;
    for (SendAwaiter& message : pending_sends) co_await message;
  }
}

}  // namespace dunlin::coll::p2p
