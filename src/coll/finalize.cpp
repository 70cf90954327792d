#include "coll/agree.hpp"
#include "coll/collectives.hpp"
#include "coll/p2p/algorithms.hpp"
#include "engine/progress/wait.hpp"

namespace dunlin::coll {

// The second barrier keeps a rank that starts a new session from sending before all have checked.
Task finalize_team(Team& team, bool is_last) {
  Environment& environment = team.get_environment();
  std::uint64_t has_reported_mismatch =
      environment.registry.has_reported_mismatch || has_any_failure() ? 1 : 0;
  co_await agree(CollectiveCall(team, {Kind::finalize}), {&has_reported_mismatch, 1});
  may_peers_exit = true;
  CheckResult result;
  if (is_last && !has_reported_mismatch) {
    result = environment.registry.check_call_logs(environment.topology.get_heap());
    if (result) result = environment.mismatch_detector.check_no_unmatched_messages();
  }
  co_await p2p::run_barrier_dissemination({team, {Kind::finalize}});
  if (!result) throw std::move(result).error();
}

}  // namespace dunlin::coll
