// Selects the algorithm of one invocation, starts it, and records it for the report.
#pragma once

#include "coll/selection/algorithm.hpp"

namespace dunlin::coll {

struct TeamShmState;

// Whether the order in which `reduction` combines its operands can change its result's bits.
bool is_order_sensitive(const Reduction& reduction);

// For all ranks of the team. `state` is null if the call cannot use shared memory.
Task start_algorithm(const CollectiveCall& call, TeamShmState* state, Arguments& arguments);

// Enables the small-message path for the collectives whose small calls select the flat algorithm.
void enable_small_message_path(const CollectiveCall& call, TeamShmState& state);

}  // namespace dunlin::coll
