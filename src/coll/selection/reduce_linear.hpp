#pragma once

#include "coll/arguments.hpp"
#include "coll/call.hpp"

namespace dunlin::coll {

// A reduce that needs no setup: each rank sends its input to its node's leader, which combines them
// in the order of the shared-memory algorithm that the rule table selects after the setup. The
// leaders then reduce as in `two_level`. Cost: a message from each rank of a node, and memory for
// their inputs, at its leader.
Task run_reduce_linear(CollectiveCall call, Arguments arguments);

}  // namespace dunlin::coll
