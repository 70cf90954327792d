#pragma once

#include <optional>
#include <span>

#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/level.hpp"
#include "coll/shm/call_ticket.hpp"

namespace dunlin::coll::hierarchical {

// How a two-level algorithm communicates within a node. By default it uses messages.
struct NodeLevel {
  Level level = Level::node_messages;
  // Empty at `Level::node` too if the team has only a fallback shape.
  std::optional<CallTicket> ticket{};
  std::span<const NicLeaders> nic_leaders{};

  // Awaits `ticket`, if there is one.
  Task begin_call(std::optional<CallGuard>& guard) {
    if (ticket) guard.emplace(co_await *ticket);
  }
  // `call` addresses the entire team.
  Task start(const CollectiveCall& call, Kind kind, Arguments arguments) const {
    return start_level(call.with_subteam(call.get_team().get_hierarchy().get_node_team()), level,
                       kind, std::move(arguments), ticket ? &*ticket : nullptr);
  }
};

}  // namespace dunlin::coll::hierarchical
