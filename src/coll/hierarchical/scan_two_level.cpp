#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/level.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::hierarchical {

// The leaders scan their nodes' totals. Each then prepends the result to its own input, and its
// node scans that. Cost: a reduction and a scan within each node, and a scan among N ranks.
Task run_scan(CollectiveCall call, ConstBuffer input, Buffer output, Reduction reduction,
              Kind kind) {
  const LevelTeams teams = call.get_team().get_hierarchy().get_level_teams(all_ranks);
  const CollectiveCall node_call = call.with_subteam(teams.node_team);
  const Bytes size = input.size();
  StagingBuffer staging;
  std::byte* const memory = staging.reserve(teams.is_leader() ? 2 * size + 1 : 1);
  const Buffer node_total = make_byte_buffer(memory, size);
  const Buffer prefix = make_byte_buffer(teams.is_leader() ? memory + size : nullptr, size);
  const bool has_prefix = teams.is_leader() && teams.leader_team.get_rank() > 0;

  co_await p2p::run_reduce_knomial(node_call, input, node_total, reduction, teams.node_leader);
  if (teams.is_leader()) {
    co_await start_level(call.with_subteam(teams.leader_team), Level::leaders, Kind::exscan,
                         make_reduction_arguments(node_total, prefix, reduction));
  }
  if (has_prefix && size > 0) {
    pack(input, 0, {memory, size});
    reduction.combine(prefix.data(), memory, memory, size);
    input = make_byte_buffer(memory, size);
  }
  co_await start_level(node_call, Level::node_messages, kind,
                       make_reduction_arguments(input, output, reduction));
  if (has_prefix && kind == Kind::exscan) unpack(output, 0, {prefix.data(), size});
}

}  // namespace dunlin::coll::hierarchical
