#include "rma/window/window_state.hpp"

#include <algorithm>
#include <array>

#include "base/config.hpp"
#include "base/path_decisions.hpp"
#include "coll/collectives.hpp"
#include "comm/constructors.hpp"
#include "comm/fault_tolerance.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "os/membarrier.hpp"
#include "rma/tuning.hpp"
#include "rma/window/window_table.hpp"
#include "transport/network.hpp"

namespace dunlin::rma {
namespace {

std::vector<Rank> list_local_ranks(const RankMap& members) {
  std::vector<Rank> ranks;
  for (const Proc proc : get_runtime().get_process_table().list_local_processes()) {
    if (const Rank rank = members.find_rank(proc); rank != undefined) ranks.push_back(rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

// Only ranks of one job share a table, since only they are certain to have the same local peers.
Rank select_table_owner(const RankMap& members, std::span<const Rank> local_ranks) {
  return *std::ranges::find_if(local_ranks, [&](Rank rank) {
    return get_runtime().get_process_table().is_in_own_job(members[rank]);
  });
}

}  // namespace

Target::Target(WindowState& parent_window, Rank target_rank)
    : rank(target_rank),
      descriptor(parent_window.get_descriptor(rank)),
      window(parent_window),
      proc(window.comm->get_members()[rank]),
      local_peer(window.find_local_peer(rank)) {
  if (local_peer) {
    shared_state = reinterpret_cast<SharedWindowState*>(
        local_peer->get_segment().resolve(descriptor.shared_state));
  }
  // If the provider's atomics are coherent, a rank accumulates into its own memory directly.
  uses_nic_atomics = window.rdma && descriptor.is_only_local_rank &&
                     !(local_peer && window.rdma->get_capabilities().has_coherent_atomics);
}

WindowState::WindowState(WinFlavor window_flavor, Comm& parent)
    : flavor(window_flavor),
      size(parent.get_size()),
      comm(create_internal_comm(parent)),
      vci(comm->get_vci()),
      context(comm->get_context()),
      is_single_threaded(get_runtime().get_thread_level() != ThreadLevel::multiple),
      forces_active_messages(flavor != WinFlavor::shared && get_config().forces_rma_messages),
      uses_membarrier(os::is_global_membarrier_registered()),
      local_ranks(list_local_ranks(comm->get_members())),
      has_direct_access(flavor == WinFlavor::shared),
      targets_(size),
      descriptors_(size, local_ranks, select_table_owner(comm->get_members(), local_ranks),
                   get_runtime().get_local_self().get_segment()) {
  for (const Rank rank : local_ranks) local_peers_.push_back(find_local_peer(rank));
}

// It delegates, so that the destructor runs if a step throws.
WindowState::WindowState(WinFlavor window_flavor, Win::Memory& local_memory, const Info* info,
                         Comm& parent)
    : WindowState(window_flavor, parent) {
  apply_hints(agree_on_hints(*comm, hints, info, Hints::Phase::creation));
  if (flavor == WinFlavor::shared && std::ssize(local_ranks) < size) {
    fail(ErrorClass::rma_shared,
         "only {} of the communicator's {} ranks share memory with this one; split it with "
         "MPI_COMM_TYPE_SHARED",
         local_ranks.size(), size);
  }
  publish_descriptor(local_memory);
  self_ = &add_target(comm->get_rank());
  local_memory.base = reinterpret_cast<void*>(self_->descriptor.memory.address);
  if (is_dynamic()) attachments = std::make_unique<Attachments>(*this);

  {
    const std::scoped_lock lock(vci);
    vci.get_handler<WindowTable>().insert(*this);
  }
  // Otherwise a rank could access memory whose owner's call has failed, or read the node's
  // descriptor table before it is complete.
  run_uniform_barrier(*comm);
}

// Collective. Throws on all ranks if one is out of memory.
void WindowState::publish_descriptor(const Win::Memory& local_memory) {
  const DescriptorRecord record = descriptors_.make_record(
      comm->get_rank(), make_descriptor(local_memory), get_runtime().get_heap());
  run_task(vci, exchange_records(comm->get_team(), record, tuning::descriptors_per_exchange,
                                 descriptors_));
  for (const WindowDescriptor& descriptor : descriptors_.get_local_descriptors()) {
    uses_membarrier &= descriptor.supports_membarrier;
  }
  std::optional<Rank> failed_rank = descriptors_.get_out_of_memory_rank();
  if (!failed_rank && flavor == WinFlavor::shared) failed_rank = map_shared_memory();
  if (failed_rank) {
    fail(ErrorClass::no_mem, "rank {} cannot allocate or map the window's memory (see ulimit -v)",
         *failed_rank);
  }
}

void WindowState::close() {
  if (has_direct_access && get_runtime().uses_network()) invalidate_peer_registrations();
  synchronize_survivors(*comm);
  const auto has_no_hooks = [&] {
    const std::scoped_lock lock(vci);
    return hook_count == 0;
  };
  wait_until(vci, has_no_hooks, {.context = context});
}

WindowState::~WindowState() {
  const std::scoped_lock lock(vci);
  vci.get_handler<WindowTable>().erase(*this);
  attachments.reset();
  registration_.reset();
  targets_.clear();
}

std::vector<Target*> WindowState::list_targets() const {
  const std::scoped_lock lock(vci);
  return targets_.list_entries();
}

shm::LocalPeer* WindowState::find_local_peer(Rank rank) const {
  return get_runtime().get_process_table().find_local_peer(comm->get_members()[rank]);
}

Target& WindowState::add_target(Rank rank) {
  if (rank < 0 || rank >= size) {
    fail(ErrorClass::rank, "rank {} is not among the window's ranks 0..{}", rank, size - 1);
  }
  const std::scoped_lock lock(vci);
  Target* known = find_target(rank);
  return known ? *known : targets_.insert(rank, std::make_unique<Target>(*this, rank));
}

void WindowState::apply_hints(Hints agreed) {
  const std::string order = agreed.get_text("accumulate_ordering");
  const auto has_ordering = [&](std::string_view pair) { return order.contains(pair); };
  const std::scoped_lock lock(vci);
  hints = std::move(agreed);
  ordering = {has_ordering("rar"), has_ordering("raw"), has_ordering("war"), has_ordering("waw")};
  is_same_op =
      hints.get_text("accumulate_ops") == "same_op" && hints.is_unanimous("accumulate_ops");
  is_attach_collective = is_dynamic() && hints.get_flag("coll_attach");
}

void WindowState::run_barrier() { run_task(vci, coll::barrier(comm->get_team())); }

void WindowState::wake_local_peers() const {
  for (const shm::LocalPeer* local_peer : local_peers_) local_peer->notify_waiters();
}

void WindowState::record_path_once(PathReason reason) {
  const std::scoped_lock lock(vci);
  recorded_reasons_ |= 1U << static_cast<int>(reason);
  const PathReasonText& text = get_path_reason_text(reason);
  const bool forced = forces_active_messages &&
                      (reason == PathReason::unmapped || reason == PathReason::no_provider_rma);
  record_path(text.chosen, std::string(forced ? "DUNLIN_RMA=messages" : text.reason));
}

void WindowState::record_path(std::string_view chosen, const std::string& reason) {
  constexpr std::array flavors{"created", "allocated", "dynamic", "shared"};
  const char* kind = flavors[static_cast<int>(flavor)];
  record_path_decision(name.empty() ? format_text("{} window of {} ranks", kind, size)
                                    : format_text("{} window \"{}\"", kind, name),
                       chosen, reason);
}

}  // namespace dunlin::rma
