#pragma once

#include <vector>

#include "coll/call.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"

namespace dunlin::coll::hierarchical {

// Chooses a leader for each NIC on every node: as many as the node with the fewest NICs or ranks
// can have, and none if that is one. Collective within `call`, whose team has two levels.
Task elect_nic_leaders(CollectiveCall call, std::vector<NicLeaders>& nic_leaders);

}  // namespace dunlin::coll::hierarchical
