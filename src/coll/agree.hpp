// Agreement: afterwards every rank has the bitwise OR of all ranks' flags.
#pragma once

#include <cstdint>
#include <span>

#include "coll/team.hpp"
#include "engine/request/task.hpp"

namespace dunlin::coll {

class CollectiveCall;

// A collective like those in collectives.hpp. `flags` has the same size on all ranks.
Task agree(Team& team, std::span<std::uint64_t> flags);

// One step of `call`, among its ranks. It uses only messages, so it needs no setup.
Task agree(const CollectiveCall& call, std::span<std::uint64_t> flags);
// The same for a call on an entire team with two levels. Only the node leaders use the network.
Task agree_by_node(CollectiveCall call, std::span<std::uint64_t> flags);

// The flags `hash` and `~hash` have no common bit after an agreement if all ranks had equal values.
std::uint64_t hash_values(std::span<const int> values, std::uint64_t hash = 0);

}  // namespace dunlin::coll
