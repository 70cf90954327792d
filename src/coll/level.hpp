// Lets a composite algorithm run a collective among some ranks of its call, with the algorithm that
// the rule table selects for them. selection/select.cpp implements it.
#pragma once

#include <cstdint>

#include "coll/arguments.hpp"
#include "coll/call.hpp"

namespace dunlin::coll {

class CallTicket;

// `node_messages` is the node level of an algorithm that uses no shared-memory context.
enum class Level : std::uint8_t { team, node, node_messages, leaders, local_group };

// `call` addresses the ranks of `level`. At `Level::node`, `outer_ticket` is that of the composite
// algorithm, or null if the team has no context.
Task start_level(const CollectiveCall& call, Level level, Kind kind, Arguments arguments,
                 const CallTicket* outer_ticket = nullptr);

}  // namespace dunlin::coll
