#include "transport/fabric/connection/rail_set.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <utility>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "transport/fabric/tuning.hpp"
#include "transport/network_endpoint.hpp"

namespace dunlin::fabric {
namespace {

// The shared rails are those of VCI 0.
int get_max_conflict_count(int vci_index) {
  const Config::EndpointPolicy policy = get_config().endpoint_policy;
  if (vci_index == 0 || policy == Config::EndpointPolicy::shared) return -1;
  return policy == Config::EndpointPolicy::per_vci ? 0 : tuning::max_lock_conflict_count;
}

// These errors say nothing about the peer, and may be transient.
bool is_outage(int error) {
  return error == FI_ENETUNREACH || error == FI_EHOSTUNREACH || error == FI_ENETDOWN ||
         error == FI_EADDRNOTAVAIL || error == FI_ETIMEDOUT;
}

// Hosts with libfabric 1.17 and with a later one know the same provider by two names.
std::string_view get_protocol_name(const EndpointAddress& endpoint_address) {
  const std::string_view provider = endpoint_address.provider.data();
  return provider == "net" ? "tcp" : provider;
}

}  // namespace

RailSet::RailSet(std::shared_ptr<SharedRails> shared_rails, int vci_index)
    : shared_rails_(std::move(shared_rails)),
      context_(shared_rails_->get_context()),
      vci_index_(vci_index),
      primary_rail_(&get_shared_rail()),
      rails_(context_.provider.nics.size()),
      remaining_conflict_count_(get_max_conflict_count(vci_index)) {
  rails_[get_assigned_nic(0)] = primary_rail_;
  shared_rails_->attach_vci(vci_index);
}

// Dedicated rails are assigned to the rank's NICs round-robin, so that threads use them all.
void RailSet::try_open_dedicated_rail() {
  constexpr std::string_view subject = "a further network endpoint";
  remaining_conflict_count_ = -1;
  const int nic = get_assigned_nic(vci_index_);
  try {
    dedicated_rail_ = std::make_unique<PrimaryRail>(context_, nic, dedicated_rail_lock_);
  } catch (const Error& error) {
    return record_path_decision(subject, "not used", error.message);
  }
  record_path_decision(subject, "used",
                       "threads communicate concurrently, or a setting asks for it");
  rails_[nic] = primary_rail_ = dedicated_rail_.get();
  for (Peer& peer : peers_) {
    peer.path.is_outdated = true;
    for (PeerPath& path : peer.stripe_paths) path.is_outdated = true;
  }
}

// A conflict counts only after traffic, since a waiting thread also polls VCIs that nothing uses.
std::unique_lock<RailLock> RailSet::try_lock_rail(Rail& rail) {
  std::unique_lock lock(rail.get_lock(), std::try_to_lock);
  if (!lock && remaining_conflict_count_ > 0 && !is_progress_thread &&
      rail.get_lock().is_held_by_application() && std::exchange(has_new_traffic_, false)) {
    --remaining_conflict_count_;
  }
  return lock;
}

int RailSet::get_assigned_nic(int stripe_index) const {
  const int first_index = dedicated_rail_ ? vci_index_ : 0;
  return context_.nic_order[(first_index + stripe_index) % context_.assigned_nic_count];
}

Rail& RailSet::get_assigned_rail(int stripe_index) {
  return get_rail(get_assigned_nic(stripe_index));
}

Rail& RailSet::get_rail(int nic) {
  if (!rails_[nic] && (rails_[nic] = shared_rails_->try_get_rail(nic))) {
    secondary_rails_.push_back(rails_[nic]);
  }
  return rails_[nic] ? *rails_[nic] : *primary_rail_;
}

Peer* RailSet::find_peer(Proc proc) const {
  const auto entry = peer_by_proc_.find(proc);
  return entry == peer_by_proc_.end() ? nullptr : entry->second;
}

Peer& RailSet::find_or_add_peer(Proc proc) {
  if ((last_peer_ = find_peer(proc))) return *last_peer_;
  const EndpointAddress& endpoint_address = context_.address_table.get_endpoint_address(proc);
  last_peer_ = peer_by_proc_[proc] = &peers_.emplace_back(proc, endpoint_address);
  if (get_protocol_name(endpoint_address) != get_protocol_name(context_.endpoint_address)) {
    fail_peer(*last_peer_, format_text("it uses the provider {}, and this rank {}; set FI_PROVIDER",
                                       endpoint_address.provider.data(),
                                       context_.endpoint_address.provider.data()));
  }
  return *last_peer_;
}

// Prefers the rank's assigned NICs. Returns -1 if no NIC is on the network of `address`.
int RailSet::select_nic(const NicAddress& address, int stripe_index) const {
  const std::vector<Nic>& nics = context_.provider.nics;
  for (int i = 0; i < context_.assigned_nic_count; ++i) {
    const int nic = get_assigned_nic(stripe_index + i);
    if (nics[nic].network == address.network) return nic;
  }
  for (int nic = 0; nic < std::ssize(nics); ++nic) {
    if (nics[nic].network == address.network) return nic;
  }
  return -1;
}

void RailSet::connect_path(PeerPath& path) {
  const int nic = select_nic(path.address, path.stripe_index);
  Rail& rail = nic < 0 ? *primary_rail_ : get_rail(nic);  // the address may be routable
  path.destination = rail.insert_address(path.address);
  path.rail = &rail;
  if (!path.first_rail) path.first_rail = &rail;
  get_use_count(rail) += path.outstanding_count;
}

// A disconnected peer may accept no new connection.
void RailSet::try_switch_path(PeerPath& path) {
  Peer& peer = path.peer;
  if (path.outstanding_count > 0 || path.has_unordered_write || peer.is_disconnected) return;
  if (&path == &peer.path && peer.dedicated_address) {
    path.address = *peer.dedicated_address;
    peer.uses_dedicated_address = true;
  }
  path.rail = nullptr;
  path.remaining_probe_count = PeerPath::max_probe_count;
  path.is_outdated = false;
}

PeerPath& RailSet::get_stripe_path(Peer& peer, const NicAddress& address, int stripe_index) {
  update_path(peer.path);
  if (peer.is_failed || peer.path.address == address) return peer.path;
  for (PeerPath& path : peer.stripe_paths) {
    if (path.address != address) continue;
    update_path(path);
    return path;
  }
  return peer.stripe_paths.emplace_back(peer, address, stripe_index);
}

PeerPath& RailSet::get_window_path(Peer& peer) {
  update_path(peer.path);
  return peer.uses_dedicated_address ? get_stripe_path(peer, peer.endpoint_address.address, 0)
                                     : peer.path;
}

void RailSet::enqueue_request(PeerPath& path, WorkRequest& request) {
  if (armed_relay_) [[unlikely]] {
    std::exchange(armed_relay_, nullptr)->trigger_event();
  }
  request.path = &path;
  request.vci_index = vci_index_;
  path.pending_queue.push_back(request);
  ++path.outstanding_count;
  ++outstanding_count_;
  if (path.rail) ++get_use_count(*path.rail);
  if (!std::exchange(path.is_pending, true)) pending_paths_.push_back(path);
}

void RailSet::flush_path(PeerPath& path) {
  if (!path.is_pending) return;
  path.is_blocked = true;
  std::unique_lock<RailLock> lock;
  if (!path.peer.is_terminated) {
    if (path.probe_request) return;
    if (!path.rail) connect_path(path);
    if (!(lock = try_lock_rail(*path.rail))) lock.lock();
  }
  while (WorkRequest* request = path.pending_queue.front()) {
    if (!path.peer.is_terminated && (path.probe_request || path.rail->is_full())) return;
    const ssize_t result = path.peer.is_terminated ? -FI_ENOTCONN : request->try_post();
    if (result == -FI_EAGAIN || result == -FI_ENOMEM || is_outage(static_cast<int>(-result))) {
      return;
    }
    path.pending_queue.remove(*request);
    if (result == 0) {
      ++path.rail->in_flight_count;
    } else if (result == WorkRequest::injected) {
      finish_request(*request);
    } else {
      handle_failed_request(*request, static_cast<int>(-result));
    }
  }
  path.is_blocked = path.is_pending = false;
  pending_paths_.remove(path);
}

bool RailSet::flush_pending_paths() {
  bool made_progress = false;
  for (PeerPath* path = pending_paths_.front(); path;) {
    PeerPath& current = *std::exchange(path, path->next);
    const WorkRequest* first = current.pending_queue.front();
    flush_path(current);
    made_progress |= current.pending_queue.front() != first;
  }
  return made_progress;
}

bool RailSet::is_idle() const {
  if (shared_rails_->has_events(vci_index_)) return false;
  return outstanding_count_ == 0 || std::ranges::all_of(peers_, [](const Peer& peer) {
           const auto is_path_idle = [](const PeerPath& path) {
             return path.outstanding_count == 0;
           };
           return peer.is_dormant || peer.is_failed ||
                  (is_path_idle(peer.path) && std::ranges::all_of(peer.stripe_paths, is_path_idle));
         });
}

bool RailSet::try_arm_relay(os::DescriptorRelay& relay) {
  const auto try_arm_rail = [&](Rail* rail) {
    return rail->try_prepare_wait() && relay.try_watch_once(rail->get_wait_fd());
  };
  const std::scoped_lock lock(shared_rails_->get_lock());
  if (shared_rails_->has_events(vci_index_) || !try_arm_rail(&get_shared_rail()) ||
      (dedicated_rail_ && !try_arm_rail(dedicated_rail_.get())) ||
      !std::ranges::all_of(secondary_rails_, try_arm_rail)) {
    return false;
  }
  shared_rails_->arm_relay(relay);
  armed_relay_ = &relay;
  return true;
}

void RailSet::finish_request(WorkRequest& request) {
  PeerPath& path = *request.path;
  if (path.probe_request == &request) {
    path.probe_request = nullptr;
    path.remaining_probe_count = 0;
  }
  --path.outstanding_count;
  ++path.completed_count;
  --outstanding_count_;
  if (path.rail) --get_use_count(*path.rail);
  request.handle_completion(0);
}

void RailSet::handle_failed_request(WorkRequest& request, int error) {
  const std::string_view cause = get_library().strerror(error);
  PeerPath& path = *request.path;
  Peer& peer = path.peer;
  if (path.probe_request == &request && !peer.is_disconnected && !peer.is_terminated &&
      (is_outage(error) || --path.remaining_probe_count > 0)) {
    path.probe_request = nullptr;
    path.pending_queue.push_front(request);
    if (!std::exchange(path.is_pending, true)) pending_paths_.push_back(path);
    return;
  }
  if (request.kind == WorkRequest::Kind::rdma) {
    fail_peer(peer, format_text("an access to its memory failed: {}", cause));
  }
  handle_lost_peer(peer, cause);
  finish_request(request);
}

void RailSet::handle_lost_peer(Peer& peer, std::string_view cause) {
  if (!peer.is_disconnected && !peer.is_terminated && !is_disconnecting) fail_peer(peer, cause);
  peer.mark_terminated();
}

std::string RailSet::describe_unreachable(const Peer& peer, std::string_view cause) const {
  const bool is_foreign = peer.endpoint_address.job != context_.endpoint_address.job;
  return format_text("rank {} on {} cannot reach rank {}{} on {}: {}",
                     context_.endpoint_address.rank, context_.endpoint_address.host.data(),
                     peer.endpoint_address.rank, is_foreign ? " of a connected job" : "",
                     peer.endpoint_address.host.data(), cause);
}

void RailSet::fail_peer(Peer& peer, std::string_view cause) {
  record_failure(peer, describe_unreachable(peer, cause));
}

void RailSet::record_failure(Peer& peer, std::string message) {
  if (std::exchange(peer.is_failed, true)) return;
  peer.mark_terminated();
  unreported_failures_.emplace_back(peer.proc, Error{ErrorClass::proc_failed, std::move(message)});
}

void RailSet::report_events(transport::PacketSink& sink) {
  for (const int vci_index : std::exchange(requested_vcis_, {})) sink.request_endpoint(vci_index);
  for (const auto& [proc, error] : std::exchange(unreported_failures_, {})) {
    sink.handle_peer_failure(proc, error);
  }
}

}  // namespace dunlin::fabric
