// Two ranks transfer the data as one message. The size selects this algorithm, so a rank that
// passed a different size may be waiting in shared memory instead. The sender therefore also
// publishes an empty slot, whose signature the receiver checks in either case. Cost: one message,
// and one slot in parallel with it.
#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shared_memory {

// Either half may be the one that learns of the other rank's failure.
Task run_pair_message(const CallTicket& ticket, int sender, Task transfer) {
  return when_all(run_bcast_flat(ticket, {}, sender), std::move(transfer));
}

}  // namespace dunlin::coll::shared_memory
