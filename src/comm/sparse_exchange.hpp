// An exchange in which no rank knows its senders: Hoefler, Siebert and Lumsdaine's nonblocking
// consensus. Cost: the messages, their acknowledgments and one barrier. It uses no array of the
// team's size.
#pragma once

#include <functional>
#include <vector>

#include "coll/team.hpp"
#include "engine/request/task.hpp"

namespace dunlin {

struct SparseMessage {
  Rank peer;
  std::vector<std::byte> bytes;
};

// Sends `outgoing`, and appends to `incoming`. The messages of one sender keep their order.
// `start_barrier` starts a collective on `team` that no rank can leave before all have entered it.
// Two exchanges that are consecutive or concurrent must differ in `context` or `tag`.
Task exchange_sparse(coll::Team& team, Context context, Tag tag,
                     const std::vector<SparseMessage>& outgoing,
                     std::vector<SparseMessage>& incoming, std::function<Task()> start_barrier);

}  // namespace dunlin
