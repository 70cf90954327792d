#include "coll/dispatch.hpp"

#include <algorithm>
#include <array>

#include "coll/flow_control.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/selection/rule_table.hpp"
#include "coll/selection/select.hpp"
#include "coll/shm/team_shm_state.hpp"
#include "coll/tuning.hpp"
#include "transport/capabilities.hpp"

namespace dunlin::coll {
namespace {

bool is_shared_memory_forced(const Team& team, Kind kind) {
  const Algorithm* forced = team.get_environment().forced_algorithms.find(kind);
  return forced && (forced->scope == Scope::shared_memory || forced->scope == Scope::hierarchical);
}

// Other calls neither trigger the setup nor wait for it.
bool may_use_shared_memory(Team& team, Kind kind, const Arguments& arguments) {
  if (team.size() == 1 || team.is_inter() || !has_shared_memory_rule(kind)) return false;
  if (kind != Kind::alltoallv || is_shared_memory_forced(team, kind)) return true;
  return !arguments.is_in_place && team.get_environment().topology.is_oversubscribed() &&
         team.get_hierarchy().is_single_node();
}

// Whether a rank could finish the call before all others have entered it.
bool is_unsynchronized(Kind kind, const Arguments& arguments) {
  constexpr std::array kinds{Kind::bcast,  Kind::gather, Kind::scatter,
                             Kind::reduce, Kind::scan,   Kind::exscan};
  return arguments.bytes <= transport::guaranteed_eager_bytes && std::ranges::contains(kinds, kind);
}

// The setup synchronizes all ranks, so it waits for a call that does so anyway.
//
// With more than two ranks, shared-memory and point-to-point algorithms combine in different
// orders. An order-sensitive reduction therefore sets up at once, so that equal calls give equal
// bits, unless the `linear` reduce can reproduce the order. A scan across nodes uses no context.
bool is_setup_due(const CollectiveCall& call, const Arguments& arguments) {
  Team& team = call.get_team();
  const Kind kind = call.get_signature().kind;
  if (is_shared_memory_forced(team, kind)) return true;
  if (arguments.bytes >= tuning::min_immediate_setup_bytes) return true;
  const bool must_keep_order =
      call.size() > 2 && arguments.reduction && is_order_sensitive(*arguments.reduction);
  if (is_unsynchronized(kind, arguments) &&
      (!must_keep_order || kind == Kind::reduce || !team.get_hierarchy().is_single_node())) {
    return is_flow_control_due(call);
  }
  return must_keep_order || call.get_number() >= (call.size() == 2 ? tuning::pair_setup_call_number
                                                                   : tuning::setup_call_number);
}

// Runs after the setup, which must complete even on a rank whose arguments are invalid.
void check_local_block(const CollectiveCall& call, const Arguments& arguments) {
  const Rank rank = call.get_rank();
  switch (call.get_signature().kind) {
    case Kind::gather:
    case Kind::gatherv:
      if (rank == arguments.root) {
        call.check_local_block(arguments.input, arguments.output_blocks[rank]);
      }
      break;
    case Kind::scatter:
    case Kind::scatterv:
      if (rank == arguments.root) {
        call.check_local_block(arguments.input_blocks[rank], arguments.output);
      }
      break;
    case Kind::allgather:
    case Kind::allgatherv:
      call.check_local_block(arguments.input, arguments.output_blocks[rank], true);
      break;
    case Kind::alltoall:
      call.check_local_block(arguments.input_blocks[rank], arguments.output_blocks[rank], true);
      break;
    default:
      break;
  }
}

Task report_failure(const Team& team) {
  team.throw_if_failed();
  co_return;
}

Task begin_call(const CollectiveCall& call, TeamShmState* state, Arguments& arguments) {
  if (call.get_team().has_failed()) [[unlikely]]
    return report_failure(call.get_team());
  if (!call.get_team().is_inter()) check_local_block(call, arguments);
  return start_algorithm(call, state, arguments);
}

// Its messages have their own tag, so it needs no order among the team's calls.
Task begin_deferred_p2p_call(CollectiveCall call, Arguments arguments) {
  co_await begin_call(call, nullptr, arguments);
}

// The first deferred call performs the setup.
Task begin_deferred_call(CollectiveCall call, TeamShmState& state, std::uint32_t deferred_index,
                         Arguments arguments) {
  co_await ConditionAwaiter{
      [&] { return state.begun_count.load(std::memory_order_acquire) == deferred_index; }};
  Task task;
  std::exception_ptr failure;
  try {
    if (deferred_index == 0) {
      call.get_team().throw_if_failed();
      co_await state.create_context(call);
      enable_small_message_path(call, state);
    }
    task = begin_call(call, &state, arguments);
  } catch (...) {
    failure = std::current_exception();
  }
  state.begun_count.store(deferred_index + 1, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
  co_await task;
}

}  // namespace

Task dispatch_collective(Team& team, const Signature& signature, Arguments arguments) {
  const CollectiveCall call(team, signature);
  const bool is_deferred = team.take_deferral();
  TeamShmState* state = team.get_shm_state();
  if (!may_use_shared_memory(team, signature.kind, arguments) ||
      (!state && !is_setup_due(call, arguments))) {
    if (!is_deferred) return begin_call(call, nullptr, arguments);
    team.get_hierarchy();  // only this thread may create it
    return begin_deferred_p2p_call(call, std::move(arguments));
  }
  if (!state) {
    state = &team.create_shm_state();
  } else if (!is_deferred && state->has_no_deferred_calls()) [[likely]] {
    return begin_call(call, state, arguments);
  }
  return begin_deferred_call(call, *state, state->deferred_count++, std::move(arguments));
}

}  // namespace dunlin::coll
