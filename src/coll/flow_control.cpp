#include "coll/flow_control.hpp"

#include "coll/agree.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/intercomm/algorithms.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll {
namespace {

Task run_in_sequence(const Team& team, Task barrier, Task task) {
  team.get_environment().mismatch_detector.discard_mismatch_probes(team);
  co_await barrier;
  co_await task;
}

}  // namespace

Task run_after_barrier(const CollectiveCall& call, Task task) {
  Team& team = call.get_team();
  Task barrier = team.is_inter() ? intercomm::run_allreduce(call, {}, {}, make_bitwise_or())
                 : team.get_hierarchy().has_two_levels() ? agree_by_node(call, {})
                                                         : p2p::run_barrier_dissemination(call);
  return run_in_sequence(team, std::move(barrier), std::move(task));
}

}  // namespace dunlin::coll
