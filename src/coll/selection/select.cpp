#include "coll/selection/select.hpp"

#include <algorithm>

#include "base/path_decisions.hpp"
#include "base/selection_observer.hpp"
#include "coll/device/direct.hpp"
#include "coll/device/operands.hpp"
#include "coll/device/staged.hpp"
#include "coll/flow_control.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/selection/rule_table.hpp"
#include "coll/shm/small_message.hpp"
#include "coll/shm/team_shm_state.hpp"
#include "datatype/named_types.hpp"
#include "device/detection.hpp"

namespace dunlin::coll {
namespace {

// Without a context, only an order-sensitive reduction follows the shape, so that a failed
// allocation never changes a result's bits.
void attach_shm_state(Invocation& invocation, TeamShmState& state, Scope scope) {
  const std::optional<Reduction>& reduction = invocation.arguments.reduction;
  if (state.context) {
    invocation.shape = invocation.context = &*state.context;
  } else if (state.fallback_shape && reduction && is_order_sensitive(*reduction)) {
    invocation.shape = &*state.fallback_shape;
  } else {
    return;
  }
  invocation.scopes.add(scope);
}

const char* describe_scope(Scope scope) {
  switch (scope) {
    case Scope::p2p:
      return "an intracommunicator";
    case Scope::shared_memory:
      return "an intracommunicator on one node with a shared-memory context";
    case Scope::hierarchical:
      return "an intracommunicator on several nodes with shared-memory contexts";
    case Scope::intercomm:
      return "an intercommunicator";
  }
  std::unreachable();
}

[[gnu::cold]] void record_fallback(const Invocation& invocation, const Algorithm& forced,
                                   const Algorithm& selected, bool is_single_job) {
  const std::string_view requirement = !is_single_job ? "a communicator within one job"
                                       : !invocation.scopes.contains(forced.scope)
                                           ? describe_scope(forced.scope)
                                           : forced.requirement;
  record_path_decision(
      format_text("DUNLIN_COLL_ALGORITHM={}:{}", get_collective_name(invocation.kind), forced.name),
      format_text("fallback to {}", selected.name),
      format_text("not applicable: it requires {}", requirement));
}

// The processes of another job may have another setting, so a team with any ignores it.
[[gnu::noinline]] const Algorithm& select_forced_algorithm(const Invocation& invocation,
                                                           const Algorithm* forced) {
  if (invocation.level == Level::local_group) return select_default_algorithm(invocation);
  Team& team = invocation.call.get_team();
  const bool is_single_job = team.is_inter() || team.get_hierarchy().is_single_job();
  if (is_single_job && forced->can_run(invocation)) return *forced;
  const Algorithm& selected = select_default_algorithm(invocation);
  if (invocation.level == Level::team && is_recording_selections()) {
    record_fallback(invocation, *forced, selected, is_single_job);
  }
  return selected;
}

std::string_view get_report_name(Kind kind, Level level) {
  switch (level) {
    case Level::team:
      return get_collective_name(kind);
    case Level::node:
    case Level::node_messages:
      if (kind == Kind::bcast) return "bcast (node level)";
      if (kind == Kind::reduce) return "reduce (node level)";
      return kind == Kind::scan ? "scan (node level)" : "exscan (node level)";
    case Level::leaders:
      if (kind == Kind::exscan) return "exscan (leader level)";
      return kind == Kind::bcast    ? "bcast (leader level)"
             : kind == Kind::reduce ? "reduce (leader level)"
                                    : "allreduce (leader level)";
    case Level::local_group:
      return "bcast (local group)";
  }
  std::unreachable();
}

[[gnu::cold]] void record_selection(const Invocation& invocation, const Algorithm& algorithm) {
  const Arguments& arguments = invocation.arguments;
  // The ranks of a vector collective have no common size.
  const Bytes size = arguments.bytes > 0
                         ? arguments.bytes
                         : std::max({arguments.input.size(), arguments.output.size(),
                                     arguments.input_blocks.get_max_bytes(),
                                     arguments.output_blocks.get_max_bytes()});
  record_algorithm(get_report_name(invocation.kind, invocation.level), algorithm.name, size);
}

const Algorithm& select_algorithm(const Invocation& invocation) {
  const Algorithm* forced =
      invocation.call.get_team().get_environment().forced_algorithms.find(invocation.kind);
  const Algorithm& algorithm =
      forced ? select_forced_algorithm(invocation, forced) : select_default_algorithm(invocation);
  if (is_recording_selections()) [[unlikely]] {
    record_selection(invocation, algorithm);
  }
  return algorithm;
}

bool lacks_context(const Invocation& invocation, const Algorithm& algorithm) {
  return algorithm.scope == Scope::shared_memory && !invocation.context;
}

Task start_selected(const Invocation& invocation, const Algorithm& algorithm) {
  return (lacks_context(invocation, algorithm) ? algorithm.start_without_context
                                               : algorithm.start)(invocation);
}

// Messages move device data by themselves, so only other algorithms need it staged.
[[gnu::noinline]] Task start_with_device_buffers(const Invocation& invocation,
                                                 const Algorithm& algorithm) {
  const bool only_sends_messages = algorithm.scope == Scope::p2p && !invocation.arguments.reduction;
  if (only_sends_messages || algorithm.scope == Scope::intercomm ||
      !on_device::has_device_buffer(invocation.arguments)) {
    return start_selected(invocation, algorithm);
  }
  std::optional<on_device::StagedOperands> staged;
  try {
    staged.emplace(invocation.call, invocation.arguments);
  } catch (const Error& error) {
    throw invocation.call.abort_collective(error);
  }
  Task task = start_selected(invocation, algorithm);
  return on_device::StagedOperands::finish_after(std::move(*staged), std::move(task));
}

Task start_from_rule_table(const CollectiveCall& call, TeamShmState* state, Arguments& arguments,
                           const CallTicket* outer_ticket = nullptr) {
  Team& team = call.get_team();
  Invocation invocation{.call = call,
                        .kind = call.get_signature().kind,
                        .level = Level::team,
                        .arguments = arguments,
                        .outer_ticket = outer_ticket};
  invocation.scopes.add(team.is_inter() ? Scope::intercomm : Scope::p2p);
  if (state) {
    attach_shm_state(
        invocation, *state,
        team.get_hierarchy().is_single_node() ? Scope::shared_memory : Scope::hierarchical);
  }
  const Algorithm& algorithm = select_algorithm(invocation);
  const auto start = device::is_driver_loaded ? start_with_device_buffers : start_selected;
  if (is_flow_control_due(call) &&
      (algorithm.needs_flow_control || lacks_context(invocation, algorithm))) [[unlikely]] {
    return run_after_barrier(call, start(invocation, algorithm));
  }
  return start(invocation, algorithm);
}

// Whether a small call is checked depends on earlier calls, so it must not change a result's bits.
// With one level, the host's algorithms combine in rank order, as the device's does. The schedule
// is current only once the earlier calls have finished.
bool may_check_for_device_buffers(const CollectiveCall& call, TeamShmState& state,
                                  const Arguments& arguments) {
  const Kind kind = call.get_signature().kind;
  if (arguments.bytes == 0 || call.get_team().get_environment().forced_algorithms.find(kind))
    return false;
  if (arguments.bytes >= tuning::min_always_checked_bytes) return true;
  ShmContext& context = *state.context;
  if (!DeviceCheckSchedule::covers(kind) ||
      (arguments.reduction && context.get_levels().get_top_level() > 1 &&
       is_order_sensitive(*arguments.reduction))) {
    return false;
  }
  return !context.get_sequencer().is_idle() || state.device_checks.is_due(call.get_number());
}

Task run_with_device_check(CallTicket ticket, TeamShmState& state, Arguments arguments) {
  using on_device::DirectOutcome;
  const CallGuard guard = co_await ticket;
  const CollectiveCall& call = ticket.get_call();
  const CallTicket nested_ticket = ticket.make_nested();
  const bool is_large = arguments.bytes >= tuning::min_always_checked_bytes;
  DirectOutcome outcome = DirectOutcome::host_buffers_only;
  if (is_large || state.device_checks.is_due(call.get_number())) {
    co_await on_device::try_run_direct(nested_ticket, arguments, outcome);
    if (outcome == DirectOutcome::done || !is_large) {
      state.device_checks.record_check(call.get_number(), outcome == DirectOutcome::done);
    }
  }
  if (outcome == DirectOutcome::done) {
    co_return record_algorithm(get_collective_name(call.get_signature().kind),
                               on_device::direct_algorithm_name, arguments.bytes);
  }
  const bool prefers_messages =
      outcome == DirectOutcome::declined && is_large && !arguments.reduction;
  co_await start_from_rule_table(call, prefers_messages ? nullptr : &state, arguments,
                                 &nested_ticket);
}

}  // namespace

bool is_order_sensitive(const Reduction& reduction) {
  const Datatype* element = reduction.get_type().get_element_type();
  if (!reduction.get_op().is_predefined() || !element) return true;
  const TypeGroup group = get_named_type(element->get_id()).group;
  return group == TypeGroup::real || group == TypeGroup::complex;
}

Task start_algorithm(const CollectiveCall& call, TeamShmState* state, Arguments& arguments) {
  if (state && state->supports_device_direct &&
      may_check_for_device_buffers(call, *state, arguments)) [[unlikely]] {
    return run_with_device_check(CallTicket(*state->context, call), *state, std::move(arguments));
  }
  return start_from_rule_table(call, state, arguments);
}

Task start_level(const CollectiveCall& call, Level level, Kind kind, Arguments arguments,
                 const CallTicket* outer_ticket) {
  Invocation invocation{.call = call,
                        .kind = kind,
                        .level = level,
                        .arguments = arguments,
                        .outer_ticket = outer_ticket};
  invocation.scopes.add(Scope::p2p);
  if (level == Level::node) {
    attach_shm_state(invocation, *call.get_team().get_shm_state(), Scope::shared_memory);
  }
  return start_selected(invocation, select_algorithm(invocation));
}

// A rule that selects the flat algorithm at some size does so at all smaller sizes.
// The path suits only contexts so small that each rank may read the slots of all others, which is
// when an allreduce is flat.
void enable_small_message_path(const CollectiveCall& call, TeamShmState& state) {
  Team& team = call.get_team();
  if (!state.context || !team.get_hierarchy().is_single_node()) return;
  const auto selects_flat = [&](Kind kind, Bytes size) {
    Arguments arguments{.reduction = make_bitwise_or(), .bytes = size};
    Invocation invocation{call, kind, Level::team, arguments};
    invocation.scopes.add(Scope::p2p);
    attach_shm_state(invocation, state, Scope::shared_memory);
    return select_default_algorithm(invocation).name == small_message::algorithm_name;
  };
  if (!selects_flat(Kind::allreduce, Slot::max_inline_bytes)) return;
  for (const Kind kind : small_message::supported_kinds) {
    if (team.get_environment().forced_algorithms.find(kind) ||
        !selects_flat(kind, Slot::max_inline_bytes))
      continue;
    Bytes max_bytes = tuning::max_small_message_bytes;
    while (max_bytes > Slot::max_inline_bytes && !selects_flat(kind, max_bytes)) max_bytes /= 2;
    state.small_message_paths[to_index(kind)] = {&*state.context,
                                                 std::max(max_bytes, Slot::max_inline_bytes)};
  }
}

}  // namespace dunlin::coll
