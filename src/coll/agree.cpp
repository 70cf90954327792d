#include "coll/agree.hpp"

#include "coll/collectives.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll {

Task agree(Team& team, std::span<std::uint64_t> flags) {
  const Buffer buffer = make_byte_buffer(flags.data(), flags.size_bytes());
  return allreduce(team, buffer, buffer, Op::get_named(OpId::bor));
}

Task agree(const CollectiveCall& call, std::span<std::uint64_t> flags) {
  const Buffer buffer = make_byte_buffer(flags.data(), flags.size_bytes());
  return p2p::run_allreduce_recursive_doubling(call, buffer, buffer, make_bitwise_or());
}

Task agree_by_node(CollectiveCall call, std::span<std::uint64_t> flags) {
  const LevelTeams teams = call.get_team().get_hierarchy().get_level_teams(all_ranks);
  const CollectiveCall node_call = call.with_subteam(teams.node_team);
  const Buffer buffer = make_byte_buffer(flags.data(), flags.size_bytes());
  co_await p2p::run_reduce_knomial(node_call, buffer, buffer, make_bitwise_or(), teams.node_leader);
  if (teams.is_leader()) co_await agree(call.with_subteam(teams.leader_team), flags);
  co_await p2p::run_bcast_knomial(node_call, buffer, teams.node_leader);
}

std::uint64_t hash_values(std::span<const int> values, std::uint64_t hash) {
  for (const int value : values) hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
  return hash;
}

}  // namespace dunlin::coll
