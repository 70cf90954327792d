// The part of RailSet that reads completion queues, and passes each event to the VCI that owns it.

#include <rdma/fi_errno.h>

#include <array>
#include <cstring>

#include "transport/fabric/connection/rail_set.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {

// With a dedicated rail, the shared one receives only what was sent before a peer learned of that.
bool RailSet::poll_completions() {
  bool made_progress = handle_forwarded_events();
  made_progress |= poll_rail(*primary_rail_, primary_rail_);
  if (PrimaryRail& shared_rail = get_shared_rail();
      dedicated_rail_ &&
      (get_use_count(shared_rail) > 0 || ++poll_count_ % tuning::polls_per_shared_rail_poll == 0)) {
    made_progress |= poll_rail(shared_rail, &shared_rail);
  }
  for (Rail* rail : secondary_rails_) {
    made_progress |= get_use_count(*rail) > 0 && poll_rail(*rail, nullptr);
  }
  return made_progress;
}

// Returns whether there were any.
bool RailSet::handle_forwarded_events() {
  if (!shared_rails_->has_events(vci_index_)) return false;
  for (const RailEvent& event : shared_rails_->take_events(vci_index_)) handle_event(event);
  return true;
}

// Returns whether there was an event for this VCI. A thread that holds the lock polls soon itself.
bool RailSet::poll_rail(Rail& rail, PrimaryRail* receiving_rail) {
  const std::unique_lock lock = try_lock_rail(rail);
  if (!lock) return false;
  if (receiving_rail) receiving_rail->post_receives(peers_.size());
  std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): the provider fills them
  const ssize_t count = fi_cq_read(rail.get_completion_queue(), entries.data(), entries.size());
  if (count == -FI_EAGAIN || count == -FI_EINTR) return false;
  if (count == -FI_EAVAIL) return read_error_completion(rail);
  check_result(count, "reading completions");
  // Events that were forwarded meanwhile are older, and datagrams are cheapest in their order.
  bool made_progress = handle_forwarded_events();
  for (const fi_cq_msg_entry& entry : std::span(entries).first(count)) {
    if (!entry.op_context) continue;
    made_progress |=
        route_event({&rail, &WorkRequest::from_context(entry.op_context), entry.len, 0});
  }
  return made_progress;
}

// A failed receive comes from an unknown sender, or from a peer that the failure detector will
// find. So does an error without a context. But an inject has no context either: its data is lost,
// and any peer of any VCI on the rail may be the one that misses it.
bool RailSet::read_error_completion(Rail& rail) {
  fi_cq_err_entry error{};
  if (fi_cq_readerr(rail.get_completion_queue(), &error, 0) <= 0) return false;
  if (error.op_context) {
    return route_event({&rail, &WorkRequest::from_context(error.op_context), 0, error.err});
  }
  if ((error.flags & FI_SEND) && !context_.provider.is_software) {
    shared_rails_->broadcast_event({&rail, nullptr, 0, error.err});
  }
  return true;
}

// Returns whether the event belongs to this VCI. Another VCI gets a copy of a datagram, since it
// may not poll soon, and all VCIs need the rail's few buffers.
bool RailSet::route_event(RailEvent event) {
  int owner_index = event.request->vci_index;
  if (event.request->path) --event.rail->in_flight_count;
  if (event.request->kind == WorkRequest::Kind::datagram) {
    auto& buffer = static_cast<DatagramBuffer&>(*event.request);
    buffer.handle_completion(event.size);
    const std::span<const std::byte> datagram = buffer.get_datagram();
    owner_index = find_vci_index(datagram, context_.endpoint_address.job).value_or(vci_index_);
    if (owner_index != vci_index_) {
      const DatagramPtr original(&buffer);
      auto* copy = new DatagramBuffer(nullptr, datagram.size());
      std::memcpy(copy->memory.data(), datagram.data(), datagram.size());
      event.request = copy;
    }
  }
  if (owner_index == vci_index_) {
    handle_event(event);
    return true;
  }
  if (shared_rails_->forward_event(owner_index, event)) requested_vcis_.push_back(owner_index);
  return false;
}

void RailSet::handle_event(const RailEvent& event) {
  WorkRequest* request = event.request;
  if (!request) return handle_failed_inject(*event.rail, event.error);
  if (request->path) {
    return event.error ? handle_failed_request(*request, event.error) : finish_request(*request);
  }
  request->handle_completion(event.size);
  if (request->kind == WorkRequest::Kind::datagram) completed_receives.push_back(*request);
}

// A path may have left `rail` since the inject.
void RailSet::handle_failed_inject(const Rail& rail, int error) {
  if (is_disconnecting) return;
  const std::string message = format_text(
      "rank {} on {} lost a small message on {}: {}", context_.endpoint_address.rank,
      context_.endpoint_address.host.data(), rail.get_nic().name, get_library().strerror(error));
  for (Peer& peer : peers_) {
    if (peer.path.rail == &rail || peer.path.first_rail == &rail) record_failure(peer, message);
  }
}

}  // namespace dunlin::fabric
