#include "comm/fault_tolerance.hpp"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "base/config.hpp"
#include "coll/collectives.hpp"
#include "engine/fault/fault_protocol.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

using SharedResult = std::shared_ptr<const AgreementResult>;

// Separates the library's agreements from the program's.
constexpr Context internal_agreement_offset = 1;

// The index of a group's flag. Both groups of an intercommunicator agree on their order.
int get_local_group_index(const Comm& comm) { return comm.get_membership().is_local_first ? 0 : 1; }

SharedResult submit_value(Comm& comm, Context context_offset, AgreementValue value) {
  const coll::Team& team = comm.get_merged_team();
  Vci& vci = get_runtime().get_vci(0);
  const std::scoped_lock lock(vci);
  if (has_any_failure()) vci.apply_failures();
  return vci.get_handler<FaultProtocol>().get_agreements().start_agreement(
      comm.get_context() + context_offset, team.get_members(), team.get_rank(), std::move(value));
}

// Afterwards this process knows of every failure that the decision lists.
Task wait_for_decision(Comm& comm, SharedResult result) {
  co_await ConditionAwaiter{[&] { return result->is_decided.load(std::memory_order_acquire); }};
  for (const Rank rank : result->value.failed) {
    record_reported_failure(get_runtime(), comm.get_merged_team().get_members()[rank]);
  }
}

Task finish_agreement(Ref<Comm> comm, SharedResult result, int& flag) {
  co_await wait_for_decision(*comm, result);
  const AgreementValue& decision = result->value;
  flag = static_cast<int>(
      decision.scalars.flags[get_local_group_index(*comm) ^ (comm->is_inter() ? 1 : 0)]);
  for (const Rank rank : decision.failed) {
    if (std::ranges::binary_search(decision.acknowledged, rank)) continue;
    Error error = make_failure_error(get_runtime().get_process_table(),
                                     comm->get_merged_team().get_members()[rank]);
    error.message += ", and not every rank has acknowledged that";
    throw std::move(error);
  }
}

Task finish_shrink(Ref<Comm> parent, SharedResult result, Ref<Comm> comm) {
  co_await wait_for_decision(*parent, result);
  const RankMap& merged_members = parent->get_merged_team().get_members();
  const auto select_survivors = [&](const RankMap& group) {
    std::vector<Proc> survivors;
    for (Rank rank = 0; rank < group.size(); ++rank) {
      if (!std::ranges::binary_search(result->value.failed,
                                      merged_members.find_rank(group[rank]))) {
        survivors.push_back(group[rank]);
      }
    }
    return survivors.empty() ? RankMap() : RankMap(std::move(survivors));
  };
  Membership membership = parent->get_membership();
  membership.local = select_survivors(membership.local);
  membership.remote = select_survivors(membership.remote);
  membership.rank = membership.local.find_rank(get_runtime().get_self());
  if (parent->is_inter() && membership.remote.size() == 0) {
    fail(ErrorClass::proc_failed, "every rank of the remote group has failed");
  }
  comm->set_membership(std::move(membership));
  comm->open(read_context_id(result->value.scalars.proposal));
}

}  // namespace

void revoke_comm(Comm& comm) {
  get_runtime().get_failure_state().record_revocation(comm.get_context());
  get_runtime().get_vci(0).apply_failures();
  comm.get_vci().apply_failures();
  // The notices must leave even if the program computes next.
  get_runtime().get_vci(0).progress();
}

bool is_comm_revoked(const Comm& comm) {
  poll_once(get_runtime().get_vci(0));
  if (!is_context_revoked(comm.get_context())) return false;
  comm.get_vci().apply_failures();
  return true;
}

std::vector<Proc> list_failed_members(const Comm& comm) {
  std::vector<Proc> failed = get_runtime().get_failure_state().list_failed_processes();
  std::erase_if(failed, [&](Proc proc) {
    return comm.get_members().find_rank(proc) == undefined &&
           comm.get_peers().find_rank(proc) == undefined;
  });
  return failed;
}

int acknowledge_failures(Comm& comm, int count) {
  count = std::min(count, static_cast<int>(list_failed_members(comm).size()));
  int previous_count = comm.acknowledged_failure_count.load();
  while (previous_count < count &&
         !comm.acknowledged_failure_count.compare_exchange_weak(previous_count, count)) {
  }
  return std::max(previous_count, count);
}

Ref<Group> get_failed_group(const Comm& comm, int max_count) {
  std::vector<Proc> failed = list_failed_members(comm);
  failed.resize(std::min<std::size_t>(failed.size(), max_count));
  return Group::create(failed.empty() ? RankMap() : RankMap(std::move(failed)), comm.get_session());
}

std::optional<Error> find_unacknowledged_failure(const Comm& comm) {
  if (!comm.get_team().has_failed()) return std::nullopt;
  const std::vector<Proc> failed = list_failed_members(comm);
  const auto acknowledged_count =
      std::min<std::ptrdiff_t>(comm.acknowledged_failure_count.load(), std::ssize(failed));
  for (const Proc proc : std::span(failed).subspan(acknowledged_count)) {
    if (comm.get_peers().find_rank(proc) == undefined) continue;
    Error error = make_failure_error(get_runtime().get_process_table(), proc);
    error.message +=
        ", and could have matched this receive from MPI_ANY_SOURCE; MPIX_Comm_ack_failed "
        "acknowledges that";
    return error;
  }
  return std::nullopt;
}

Task start_agreement(Comm& comm, int& flag) {
  AgreementValue value;
  value.scalars.flags[get_local_group_index(comm)] = static_cast<std::uint32_t>(flag);
  const int acknowledged_count = comm.acknowledged_failure_count.load();
  for (const Proc proc : list_failed_members(comm) | std::views::take(acknowledged_count)) {
    value.acknowledged.push_back(comm.get_merged_team().get_members().find_rank(proc));
  }
  std::ranges::sort(value.acknowledged);
  return finish_agreement(comm, submit_value(comm, 0, std::move(value)), flag);
}

Task start_shrink(Comm& comm, Ref<Comm>& shrunken_comm) {
  AgreementValue value;
  propose_context_id(value.scalars.proposal);
  shrunken_comm =
      make_ref<Comm>(comm.get_membership(), comm.get_explicit_errhandler(), comm.get_session());
  return finish_shrink(comm, submit_value(comm, 0, std::move(value)), shrunken_comm);
}

void synchronize_survivors(Comm& comm) {
  if (!get_config().is_fault_tolerant)
    return run_task(comm.get_vci(), coll::barrier(comm.get_team()));
  run_task(get_runtime().get_vci(0),
           wait_for_decision(comm, submit_value(comm, internal_agreement_offset, {})));
}

// A member that passes the barrier knows that all will vote. One that fails it does not know that,
// so it votes without waiting.
void run_uniform_barrier(Comm& comm) {
  if (!get_config().is_fault_tolerant)
    return run_task(comm.get_vci(), coll::barrier(comm.get_team()));
  try {
    run_task(comm.get_vci(), coll::barrier(comm.get_team()));
  } catch (const Error&) {
    submit_value(comm, internal_agreement_offset, {.scalars = {.flags = {}}});
    throw;
  }
  const SharedResult result = submit_value(comm, internal_agreement_offset, {});
  run_task(get_runtime().get_vci(0), wait_for_decision(comm, result));
  if (result->value.scalars.flags[0] != 0) return;
  comm.get_team().throw_if_failed();
  fail(ErrorClass::other, "the call has failed on another rank");
}

// A process that has finalized proves that all live ones have arrived. A peer that the network has
// lost looks the same until the next poll reports it, so the proof must outlast one.
void synchronize_before_exit(Comm& world) {
  may_peers_exit = true;
  const SharedResult result = submit_value(world, internal_agreement_offset, {});
  Vci& vci = get_runtime().get_vci(0);
  const auto has_finalized_peer = [&] {
    const std::scoped_lock lock(vci);
    const std::vector<Proc> peers =
        vci.get_handler<FaultProtocol>().get_agreements().list_awaited_processes(
            world.get_context() + internal_agreement_offset);
    return std::ranges::any_of(peers, [&](Proc peer) { return vci.is_peer_finalized(peer); });
  };
  wait_until(vci, [&] {
    if (result->is_decided.load(std::memory_order_acquire)) return true;
    if (!has_finalized_peer()) return false;
    vci.progress();
    return has_finalized_peer();
  });
}

}  // namespace dunlin
