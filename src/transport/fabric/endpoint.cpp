#include "transport/fabric/endpoint.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/copy.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {

void Endpoint::set_ring_neighbors(Proc previous, Proc next) {
  rail_set_.get_peer(previous).is_active = true;
  monitor_peer(next);
}

void Endpoint::monitor_peer(Proc proc) {
  Peer& peer = rail_set_.get_peer(proc);
  peer.is_active = true;
  failure_detector_.set_monitored_peer(peer);
}

void Endpoint::abandon_peer(Proc proc) {
  if (Peer* peer = rail_set_.find_peer(proc)) {
    peer->is_failed = true;
    peer->mark_terminated();
  }
}

Bytes Endpoint::get_max_packet_bytes() const {
  return rail_set_.get_context().provider.max_datagram_bytes - sizeof(DatagramHeader) -
         sizeof(PacketHeader);
}

std::byte* Endpoint::reserve_packet(Proc destination, Bytes size) {
  Peer& peer = rail_set_.get_peer(destination);
  const bool sends_full_buffer = peer.open_buffer && !send_queue_.can_append(peer, size);
  std::byte* packet = send_queue_.reserve_packet(peer, size);
  if (sends_full_buffer && coalescer_.is_holding()) {
    coalescer_.record_full_datagram(peer.burst, os::get_monotonic_time());
  }
  return packet;
}

Peer& Endpoint::append_packet(Proc destination, std::uint8_t kind, Bytes size) {
  Peer& peer = rail_set_.get_peer(destination);
  SendQueue::append_packet(peer, {static_cast<std::uint32_t>(size), kind, ControlType::none});
  rail_set_.record_traffic(peer);
  ++sent_packet_counts[kind];
  return peer;
}

void Endpoint::commit_deferrable_packet(Proc destination, std::uint8_t kind, Bytes size) {
  append_packet(destination, kind, size);
}

void Endpoint::commit_packet(Proc destination, std::uint8_t kind, Bytes size) {
  Peer& peer = append_packet(destination, kind, size);
  // Replies are sent together, at the end of the poll.
  if (sink_) return;

  if (coalescer_.count_packet_and_test_alone(peer.burst) && !coalescer_.is_holding()) {
    return rail_set_.flush_path(peer.path);
  }
  const os::Nanoseconds now = os::get_monotonic_time();
  const bool is_overdue = coalescer_.is_overdue(now);
  const bool can_coalesce = size <= rail_set_.get_context().provider.max_batch_bytes / 4;
  if (!is_overdue && can_coalesce && coalescer_.try_hold_packet(peer.burst, now)) return;
  is_overdue ? void(rail_set_.flush_all_paths()) : rail_set_.flush_path(peer.path);
  if (coalescer_.is_holding() && (is_overdue || !rail_set_.get_first_pending_path())) {
    coalescer_.record_flush(now);
  }
  SendCoalescer::record_send(peer.burst, now, os::get_monotonic_time());
}

// The receiver copies the head out of its receive buffer, so the head is the shortest that leaves
// whole stream units for the remainder.
Bytes Endpoint::get_zcopy_head_bytes(Bytes size, Bytes data_bytes) const {
  return size + data_bytes <= get_max_packet_bytes()
             ? data_bytes
             : std::max(data_bytes % stream_unit_bytes, tuning::min_zcopy_head_bytes);
}

// It includes the control packet that announces a remainder.
Bytes Endpoint::get_zcopy_packet_bytes(Bytes size, Bytes data_bytes) const {
  const Bytes head_bytes = get_zcopy_head_bytes(size, data_bytes);
  return size + head_bytes + (head_bytes < data_bytes ? get_packet_footprint(sizeof(Bytes)) : 0);
}

void Endpoint::commit_zcopy_packet(Proc destination, std::uint8_t kind, Bytes size,
                                   std::span<const std::byte> data,
                                   transport::Completion& completion) {
  Peer& peer = rail_set_.get_peer(destination);
  const Bytes head_bytes = get_zcopy_head_bytes(size, data.size());
  send_queue_.append_zcopy_packet(peer, {static_cast<std::uint32_t>(size), kind, ControlType::none},
                                  data.first(head_bytes), data.subspan(head_bytes), completion);
  rail_set_.record_traffic(peer);
  ++sent_packet_counts[kind];
  rail_set_.flush_path(peer.path);
}

bool Endpoint::flush_coalesced_packets() {
  if (coalescer_.is_holding()) coalescer_.record_flush(os::get_monotonic_time());
  return rail_set_.flush_all_paths();
}

bool Endpoint::poll(transport::PacketSink& sink) {
  if (sink_) return false;
  if (rail_set_.needs_dedicated_rail()) [[unlikely]] {
    rail_set_.try_open_dedicated_rail();
  }
  coalescer_.record_poll();
  bool made_progress = flush_coalesced_packets();
  receive_queue_.begin_poll(sink);
  made_progress |= rail_set_.poll_completions();
  if (receive_queue_.has_work() || has_unreported_events()) {
    const auto end_poll = [](Endpoint* self) { self->sink_ = nullptr; };
    const std::unique_ptr<Endpoint, decltype(end_poll)> poll_guard(this, end_poll);
    sink_ = &sink;
    made_progress |= has_unreported_events();
    rail_set_.report_events(sink);
    send_queue_.finish_completions();
    rdma_.finish_completions();
    tagged_receiver_.advance_receives();
    made_progress |= receive_queue_.deliver_completed(*this);
    rail_set_.flush_all_paths();
  }
  if (!made_progress) failure_detector_.check_peers();
  return made_progress;
}

void Endpoint::handle_datagram(Peer& source, std::span<const std::byte> datagram) {
  for_each_packet(datagram, [&](const PacketHeader& header, std::span<const std::byte> packet) {
    if (header.control_type != ControlType::none) {
      return handle_control_packet(source, header, packet);
    }
    rail_set_.record_traffic(source);
    source.is_disconnected = false;
    ++received_packet_counts[header.kind];
    sink_->handle_packet(source.proc, header.kind, packet);
  });
  if (rail_set_.has_dedicated_rail() && source.is_active && !source.knows_dedicated_address) {
    announce_dedicated_address(source);
  }
}

// Only peers that send to this VCI need it.
void Endpoint::announce_dedicated_address(Peer& peer) {
  peer.knows_dedicated_address = true;
  send_queue_.send_control_packet(peer, ControlType::dedicated_address,
                                  as_byte_span(rail_set_.get_primary_rail().get_address()));
}

// A process may terminate only when its peers have received all that it sent, since termination can
// reset connections, and when they know that its silence is not a failure. So it sends a disconnect
// request to each active peer, and waits for an ack or for that peer's own request. A peer that has
// already disconnected no longer polls, and is not waited for.
bool Endpoint::request_disconnect(Peer& peer) {
  if (std::exchange(peer.is_active, false) && !peer.is_terminated) {
    send_queue_.send_control_packet(peer, ControlType::disconnect_request);
    if (!peer.is_disconnected) ++peer.pending_disconnect_count;
  }
  rail_set_.flush_path(peer.path);
  return peer.pending_disconnect_count == 0;
}

bool Endpoint::disconnect_peer(Proc proc) {
  Peer* peer = rail_set_.find_peer(proc);
  return !peer ||
         (request_disconnect(*peer) && (peer->path.outstanding_count == 0 || peer->is_dormant));
}

bool Endpoint::has_terminated(Proc proc) {
  Peer* peer = rail_set_.find_peer(proc);
  if (peer && peer->is_disconnected && !peer->is_terminated && peer->path.outstanding_count == 0) {
    send_queue_.send_control_packet(*peer, ControlType::ping);
  }
  return peer && (peer->is_terminated || peer->is_dormant);
}

bool Endpoint::disconnect_peers() {
  rail_set_.is_disconnecting = true;
  bool is_acknowledged = true;
  for (Peer& peer : rail_set_.get_peers()) is_acknowledged &= request_disconnect(peer);
  rail_set_.is_disconnecting = !is_acknowledged || !is_drained();
  return !rail_set_.is_disconnecting;
}

void Endpoint::handle_control_packet(Peer& source, const PacketHeader& header,
                                     std::span<const std::byte> body) {
  const ControlType control_type = header.control_type;
  if (control_type == ControlType::remainder) {
    Bytes size = 0;
    std::memcpy(&size, body.data(), sizeof size);
    receive_queue_.expect_remainder(
        source, header.kind ? rail_set_.get_primary_rail() : rail_set_.get_shared_rail(), size);
  } else if (control_type == ControlType::dedicated_address) {
    source.dedicated_address = std::make_unique<NicAddress>();
    std::memcpy(source.dedicated_address.get(), body.data(), body.size());
    source.dedicated_address->name.back() = 0;
    source.path.is_outdated = true;
  } else if (control_type == ControlType::ping) {
    send_queue_.send_control_packet(source, ControlType::pong);
  } else if (control_type == ControlType::disconnect_ack && source.pending_disconnect_count > 0) {
    --source.pending_disconnect_count;
  } else if (control_type == ControlType::disconnect_request) {
    if (source.pending_disconnect_count == 0) {
      send_queue_.send_control_packet(source, ControlType::disconnect_ack);
    }
    source.pending_disconnect_count = 0;
    source.is_active = false;
    source.is_disconnected = true;
  }
}

}  // namespace dunlin::fabric
