#include "coll/selection/reduce_linear.hpp"

#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/p2p/algorithms.hpp"
#include "coll/p2p/reduce_shm_order.hpp"
#include "coll/selection/rule_table.hpp"

namespace dunlin::coll {
namespace {

shm_order::Order select_shm_order(const CollectiveCall& call, Arguments& arguments,
                                  const topo::Hierarchy& hardware) {
  Team& team = call.get_team();
  const ShmShape shape({.rank_count = call.size()}, team.get_hierarchy().get_node_members(),
                       call.get_rank(), team.get_environment().topology.is_oversubscribed(),
                       hardware, {});
  Invocation invocation{call, Kind::reduce, Level::node, arguments};
  invocation.scopes.add(Scope::p2p);
  invocation.scopes.add(Scope::shared_memory);
  invocation.shape = &shape;
  return select_default_algorithm(invocation).name == "tree" ? shm_order::Order::tree
                                                             : shm_order::Order::flat;
}

}  // namespace

Task run_reduce_linear(CollectiveCall call, Arguments arguments) {
  TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const LevelTeams teams = hierarchy.is_single_node()
                               ? LevelTeams{hierarchy.get_node_team(), arguments.root,
                                            hierarchy.get_node_team(), arguments.root}
                               : hierarchy.get_level_teams(arguments.root);
  const CollectiveCall node_call = call.with_subteam(teams.node_team);
  const Bytes size = arguments.bytes;
  StagingBuffer memory;
  std::byte* const inputs = memory.reserve(teams.is_leader() ? node_call.size() * size + 1 : 1);
  co_await p2p::run_gather_linear(node_call, arguments.input, make_byte_buffer(inputs, size),
                                  teams.node_leader);
  if (!teams.is_leader()) co_return;

  // All ranks of the node have now initialized, and so have published their CPUs.
  const topo::Hierarchy& hardware = hierarchy.get_hardware_hierarchy();
  const shm_order::Order order = select_shm_order(node_call, arguments, hardware);
  const Buffer sum = make_byte_buffer(
      size == 0 ? inputs
                : shm_order::combine_locally(hardware, order, inputs, size, *arguments.reduction),
      size);
  if (!hierarchy.is_single_node()) {
    co_await start_level(
        call.with_subteam(teams.leader_team), Level::leaders, Kind::reduce,
        make_reduction_arguments(sum, sum, *arguments.reduction, teams.leader_root));
  }
  if (call.get_rank() == arguments.root) unpack(arguments.output, 0, {sum.data(), size});
}

}  // namespace dunlin::coll
