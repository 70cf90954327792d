#include "comm/constructors.hpp"

#include <algorithm>
#include <numeric>

#include "coll/collectives.hpp"
#include "comm/callback_handle.hpp"
#include "comm/hint_agreement.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

constexpr std::uint32_t initial_lease_size = 64;
constexpr std::uint32_t max_lease_size = 1 << 16;

// One context id of a lease. It is valid once `broadcast` has completed and the lease is received.
struct PendingContextId {
  std::shared_ptr<ContextIdLease> lease;
  std::uint32_t index;
  Task broadcast;  // empty unless this call renewed the lease
  bool has_renewed_lease;

  bool is_ready() const { return lease->is_received.load(std::memory_order_acquire); }
  ContextId get_context_id() const { return lease->first.advance_by(index); }
};

// Most calls take the next context id of the parent's lease without communication. When the lease
// is exhausted, rank 0 broadcasts one of twice the size, so at most half of all ids stay unused.
PendingContextId request_context_id(Comm& parent) {
  parent.get_team().throw_if_failed();
  std::shared_ptr<ContextIdLease>& lease = parent.context_id_lease;
  if (lease && lease->used_count < lease->size) return {lease, lease->used_count++, {}, false};
  const std::uint32_t size = lease ? std::min(2 * lease->size, max_lease_size) : initial_lease_size;
  lease = std::make_shared<ContextIdLease>();
  lease->size = size;
  lease->used_count = 1;
  coll::Team& team = parent.get_merged_team();
  if (team.get_rank() == 0) lease->first = reserve_context_ids(size);
  return {lease, 0, coll::bcast(team, make_byte_buffer(&lease->first, sizeof(ContextId)), 0), true};
}

Task wait_for_context_id(const coll::Team& team, PendingContextId& pending_id) {
  co_await pending_id.broadcast;
  if (pending_id.has_renewed_lease) {
    pending_id.lease->is_received.store(true, std::memory_order_release);
  }
  co_await ConditionAwaiter{[&] { return pending_id.is_ready() || team.has_failed(); }};
  if (!pending_id.is_ready()) team.throw_failure();
}

// Collective, though most calls send nothing.
ContextId allocate_context_id(Comm& parent) {
  PendingContextId pending_id = request_context_id(parent);
  if (!pending_id.is_ready())
    run_task(parent.get_vci(), wait_for_context_id(parent.get_team(), pending_id));
  return pending_id.get_context_id();
}

Task open_with_pending_id(Ref<Comm> parent, Ref<Comm> comm, PendingContextId pending_id) {
  co_await wait_for_context_id(parent->get_team(), pending_id);
  comm->open(pending_id.get_context_id());
}

Task open_after_agreement(Ref<Comm> /*parent*/, Ref<Comm> comm,
                          std::unique_ptr<HintAgreement> agreement, Task reduction) {
  co_await reduction;
  comm->open(agreement->get_context_id(), agreement->get_hints());
}

Task open_with_hints(Comm& parent, Comm& comm, const Info* info) {
  auto agreement =
      std::make_unique<HintAgreement>(Hints(Hint::Target::comm), info, Hints::Phase::creation);
  Task reduction = agreement->start_reduction(parent.get_merged_team());
  return open_after_agreement(parent, comm, std::move(agreement), std::move(reduction));
}

Ref<Comm> make_unopened_copy(Comm& parent) {
  auto comm = make_ref<Comm>(parent.get_membership(), parent.get_explicit_errhandler(),
                             parent.get_session());
  comm->topology = parent.topology;
  return comm;
}

// Runs after the collective step, so that a failing callback leaves no other rank blocked.
Ref<Comm> copy_attributes(Ref<Comm> comm, Comm& parent) {
  if (!parent.has_attributes()) return comm;
  const CallbackHandle handle(*comm);  // delete callbacks get it if a copy callback fails
  parent.get_attributes().copy_to(comm->get_attributes());
  return comm;
}

Ref<Comm> start_open_request(Ref<Comm> comm, Comm& parent, Task open_task, Request*& request) {
  Request& started = start_task(parent.get_vci(), parent.get_owner(), std::move(open_task),
                                select_task_mode(TaskMode::background));
  try {
    comm = copy_attributes(comm, parent);
  } catch (...) {
    started.abandon();
    throw;
  }
  request = &started;
  return comm;
}

void check_subgroup(const Group& group, const Comm& parent) {
  if (const Rank rank = find_first_nonmember(group.get_members(), parent.get_members());
      rank != undefined) {
    fail(ErrorClass::group, "rank {} of group is not in {}", rank, parent.describe());
  }
}

}  // namespace

Ref<Comm> create_child_comm(const Comm& parent, Membership membership, ContextId context_id) {
  auto comm =
      make_ref<Comm>(std::move(membership), parent.get_explicit_errhandler(), parent.get_session());
  comm->open(context_id);
  return comm;
}

Ref<Comm> create_internal_comm(Comm& parent) {
  return create_child_comm(parent, parent.get_membership(), allocate_context_id(parent));
}

Ref<Comm> duplicate_comm(Comm& parent) {
  Ref<Comm> comm = create_internal_comm(parent);
  comm->topology = parent.topology;
  return copy_attributes(std::move(comm), parent);
}

Ref<Comm> create_comm_with_hints(Comm& parent, const Info* info, Membership membership) {
  Ref<Comm> comm = make_unopened_copy(parent);
  comm->set_membership(std::move(membership));
  run_task(parent.get_vci(), open_with_hints(parent, *comm, info));
  return comm;
}

Ref<Comm> duplicate_comm(Comm& parent, const Info* info) {
  return copy_attributes(create_comm_with_hints(parent, info, parent.get_membership()), parent);
}

Ref<Comm> start_duplicate(Comm& parent, Request*& request) {
  const Ref<Comm> comm = make_unopened_copy(parent);
  return start_open_request(
      comm, parent, open_with_pending_id(parent, comm, request_context_id(parent)), request);
}

Ref<Comm> start_duplicate(Comm& parent, const Info* info, Request*& request) {
  const Ref<Comm> comm = make_unopened_copy(parent);
  return start_open_request(comm, parent, open_with_hints(parent, *comm, info), request);
}

Ref<Comm> create_comm(Comm& parent, const Group& group) {
  check_subgroup(group, parent);
  const Rank rank = group.get_rank();
  if (parent.is_inter()) return split_comm(parent, rank == undefined ? undefined : 0, rank);
  const ContextId context_id = allocate_context_id(parent);
  return rank == undefined ? Ref<Comm>()
                           : create_child_comm(parent, {group.get_members(), rank}, context_id);
}

Ref<Comm> create_prefix_comm(Comm& parent, int count) {
  if (count == parent.get_size()) return create_internal_comm(parent);
  std::vector<Rank> ranks(count);
  std::ranges::iota(ranks, 0);
  return create_comm(parent, *parent.get_group()->include_ranks(ranks));
}

Ref<Comm> create_comm_for_group(Comm& parent, const Group& group, Tag tag) {
  parent.check_intra();
  check_subgroup(group, parent);
  const Rank rank = group.get_rank();
  if (rank == undefined) return {};
  auto team = coll::Team::make_temporary(group.get_members(), rank, parent.get_context(),
                                         parent.get_vci(), tag);
  ContextId context_id = rank == 0 ? reserve_context_ids() : ContextId();
  run_task(parent.get_vci(),
           coll::bcast(team, make_byte_buffer(&context_id, sizeof context_id), 0));
  return create_child_comm(parent, {group.get_members(), rank}, context_id);
}

Ref<Comm> create_comm_by_tag(Membership membership, Session* session, std::string_view tag,
                             const Info* info, Errhandler* handler) {
  const Membership merged = membership.remote.size() > 0
                                ? membership.merge_groups(membership.is_local_first)
                                : membership;
  auto comm = make_ref<Comm>(std::move(membership), handler ? *handler : Errhandler::get_initial(),
                             session);
  auto team = coll::Team::make_temporary(merged.local, merged.rank, get_bootstrap_context(tag),
                                         get_runtime().get_vci(0), 0);
  HintAgreement agreement(Hints(Hint::Target::comm), info, Hints::Phase::creation);
  run_task(team.get_vci(), agreement.start_reduction(team));
  comm->open(agreement.get_context_id(), agreement.get_hints());
  return comm;
}

Ref<Comm> create_comm_from_group(const Group& group, std::string_view tag, const Info* info,
                                 Errhandler* handler) {
  const Rank rank = group.get_rank();
  if (rank == undefined) return {};
  return create_comm_by_tag({group.get_members(), rank}, group.get_session(), tag, info, handler);
}

}  // namespace dunlin
