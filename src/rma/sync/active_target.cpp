// Active-target synchronization: fence, and post-start-complete-wait.
#include "rma/sync/epochs.hpp"

#include "rma/completion.hpp"
#include "rma/packet.hpp"

namespace dunlin::rma {
namespace {

bool is_in_fence_epoch(const Epochs& epochs) {
  return !epochs.open_targets.empty() && !epochs.is_started &&
         epochs.lock_all_state == EpochState::none;
}

void check_posted(const Epochs& epochs) {
  if (!epochs.is_posted) fail(ErrorClass::rma_sync, "no MPI_Win_post has opened an exposure epoch");
}

std::vector<Target*> get_group_targets(WindowState& window, const Group& group) {
  std::vector<Target*> targets(group.size());
  for (Rank i = 0; i < group.size(); ++i) {
    const Rank rank = window.comm->get_members().find_rank(group.get_members()[i]);
    if (rank == undefined) fail(ErrorClass::group, "rank {} of the group is not in the window", i);
    targets[i] = &window.get_target(rank);
  }
  return targets;
}

bool try_end_exposure(WindowState& window) {
  Epochs& epochs = window.epochs;
  const std::scoped_lock guard(window.vci);
  if (epochs.completion_count < epochs.expected_completion_count) {
    window.throw_if_member_failed();
    return false;
  }
  epochs.completion_count -= epochs.expected_completion_count;
  epochs.is_posted = false;
  return true;
}

}  // namespace

// Completes this rank's operations at their targets, then runs a barrier. Operations are issued
// immediately, so even the first fence needs the barrier.
void fence(WindowState& window, int assertion) {
  check_assertion(assertion, no_store | no_put | no_precede | no_succeed,
                  "MPI_MODE_NOSTORE, MPI_MODE_NOPUT, MPI_MODE_NOPRECEDE and MPI_MODE_NOSUCCEED");
  Epochs& epochs = window.epochs;
  if (!is_in_fence_epoch(epochs)) check_no_access_epoch(epochs);
  check_no_exposure_epoch(epochs);
  close_open_targets(window);
  window.run_barrier();
  epochs.is_fenced = !(assertion & no_succeed);
  check_range_errors(window);
}

void post_epoch(WindowState& window, const Group& origins, int assertion) {
  check_assertion(assertion, no_check | no_store | no_put,
                  "MPI_MODE_NOCHECK, MPI_MODE_NOSTORE and MPI_MODE_NOPUT");
  Epochs& epochs = window.epochs;
  const std::vector<Target*> origin_targets = get_group_targets(window, origins);
  {
    const std::scoped_lock guard(window.vci);
    check_no_exposure_epoch(epochs);
    if (is_in_fence_epoch(epochs)) check_no_access_epoch(epochs);
    epochs.is_posted = true;
    epochs.expected_completion_count = origins.size();
  }
  if (assertion & no_check) return;
  for (Target* origin : origin_targets) {
    send_sync_packet(*origin, make_header(*origin, PacketKind::post));
  }
}

void start_epoch(WindowState& window, const Group& targets, int assertion) {
  check_assertion(assertion, no_check, "MPI_MODE_NOCHECK");
  Epochs& epochs = window.epochs;
  std::vector<Target*> group_targets = get_group_targets(window, targets);
  {
    const std::scoped_lock guard(window.vci);
    begin_access_epoch(epochs);
    epochs.is_started = true;
    epochs.open_targets = std::move(group_targets);
  }
  for (Target* target : epochs.open_targets) {
    const auto try_take_post = [&] {
      const std::scoped_lock guard(window.vci);
      if ((assertion & no_check) || (target->post_count > 0 && target->post_count--)) return true;
      blocking_peer = {target->proc};
      window.throw_if_member_failed();
      return false;
    };
    wait_until(window.vci, try_take_post, window.make_wait_target(target->rank));
    set_epoch_state(*target, EpochState::active);
  }
}

// The `complete` packet is ordered after the epoch's packets, so they need no acknowledgment.
void complete_epoch(WindowState& window) {
  Epochs& epochs = window.epochs;
  if (!epochs.is_started) fail(ErrorClass::rma_sync, "no MPI_Win_start has opened an access epoch");
  for (Target* target : epochs.open_targets) {
    flush_target(*target, CompletionLevel::ordered);
    set_epoch_state(*target, EpochState::none);
    send_sync_packet(*target, make_header(*target, PacketKind::complete));
  }
  const std::scoped_lock guard(window.vci);
  epochs.open_targets.clear();
  epochs.is_started = false;
  check_range_errors(window);
}

void wait_epoch(WindowState& window) {
  check_posted(window.epochs);
  wait_until(window.vci, [&] { return try_end_exposure(window); }, {.context = window.context});
}

bool test_epoch(WindowState& window) {
  check_posted(window.epochs);
  if (try_end_exposure(window)) return true;
  poll_once(window.vci);
  return try_end_exposure(window);
}

}  // namespace dunlin::rma
