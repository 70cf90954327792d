// Polls a VCI's transports, and passes each incoming packet to its protocol.

#include "engine/runtime.hpp"
#include "engine/vci.hpp"

namespace dunlin {

using transport::read_header;

bool Vci::poll_protocols() {
  bool made_progress = false;
  shm::ShmEndpoint& shm = connections_.get_shm_endpoint();
  const bool had_posted = matcher_.has_posted();
  // It stops at the last posted receive: later messages are cheaper to receive from their rings
  // than as unexpected ones.
  shm.for_each_ready_ring([&](shm::ShmChannel& channel) {
    drain_ring(connections_.get_open_connection(channel.get_peer()));
    made_progress = true;
    return !had_posted || matcher_.has_posted();
  });
  if (shm.has_fifo_packet()) {
    shm.poll_fifo(connections_, *this);
    made_progress = true;
  }
  if (auto* network = connections_.find_network_endpoint(); network && network->poll(*this)) {
    made_progress |= ignore_deadline_ == 0 || !is_event_ignored();
  }

  if (stager_.has_work()) made_progress |= stager_.progress();
  if (connections_.has_backlog()) made_progress |= flush_backlog();
  if (rendezvous_.has_copy_work()) made_progress |= rendezvous_.advance_single_copy();
  if (flow_control_.has_blocked_senders()) {
    made_progress |= flow_control_.grant_overdrafts(matcher_.get_posted_queue());
  }
  return made_progress || (cancel_.has_cancellations() && cancel_.check_receivers());
}

void Vci::poll_for_reply(Proc source) {
  const std::scoped_lock lock(*this);
  was_polled_.store(true, std::memory_order_relaxed);
  Connection& connection = connections_.get_connection(source);
  shm::ShmChannel& channel = connection.channel.get_shm();
  if (is_oversubscribed_ || !channel.has_incoming_ring() ||
      !channel.peek(engine_tuning::max_inline_receive_spin_count))
    return;
  runtime_.get_failure_state().guard_progress([&] {
    drain_ring(connection);
    return true;
  });
  wakeup_event_.notify_waiters();
}

[[gnu::flatten, gnu::noinline]] void Vci::drain_ring(Connection& connection) {
  shm::ShmChannel& channel = connection.channel.get_shm();
  const bool had_posted = matcher_.has_posted();
  channel.drain_ring(
      [&] { return connection.matching.posted_count > 1; },
      [&](shm::PacketHeader& header) {
        if (header.get_kind() == packet::eager_only) [[likely]] {
          eager_.handle_eager_only(
              connection, transport::load_header<packet::MatchHeader>(header.get_body()),
              transport::get_fragment(header.get_packet(), sizeof(packet::MatchHeader)));
        } else {
          channel.dispatch_packet(header, [&](const transport::IncomingPacket& incoming) {
            handle_packet(connection, incoming);
          });
        }
      },
      [&] { return had_posted && !matcher_.has_posted() && !connection.reassembly.receive; });
}

[[gnu::noinline]] void Vci::handle_packet(Connection& connection,
                                          const transport::IncomingPacket& incoming) {
  if (connection.failure) return;  // the requests that its packets name have completed
  const transport::ByteSpan bytes = incoming.bytes;
  const Proc source = connection.peer;
  switch (incoming.kind) {
    case packet::eager_only: {
      const auto header = read_header<packet::MatchHeader>(bytes, source);
      return eager_.handle_eager_only(connection, header, incoming.get_fragment(sizeof header));
    }
    case packet::eager_first: {
      const auto header = read_header<packet::EagerFirst>(bytes, source);
      return eager_.handle_eager_first(connection, header, incoming.get_fragment(sizeof header));
    }
    case packet::eager_middle: {
      const auto header = read_header<packet::EagerMiddle>(bytes, source);
      return eager_.handle_eager_middle(connection, incoming.get_fragment(sizeof header));
    }
    case packet::eager_zcopy: {
      const auto header = read_header<packet::EagerZcopy>(bytes, source);
      return eager_.handle_eager_zcopy(connection, header, incoming.get_fragment(sizeof header));
    }
    case packet::rts:
      return rendezvous_.handle_rts(connection, bytes);
    case packet::rts_buffered:
      return rendezvous_.handle_rts_buffered(connection, bytes);
    case packet::rts_payload:
      return RendezvousProtocol::handle_rts_payload(connection, bytes);
    case packet::cts:
      return rendezvous_.handle_cts(connection, bytes);
    case packet::rendezvous_data: {
      const auto header = read_header<packet::RendezvousData>(bytes, source);
      return rendezvous_.handle_rendezvous_data(connection, header,
                                                incoming.get_fragment(sizeof header));
    }
    case packet::send_ack: {
      Request& send = get_active_request(connection, read_header<packet::RequestId>(bytes, source),
                                         Request::Kind::send);
      return send.is_rendezvous() ? rendezvous_.finish_send(send)
                                  : eager_.finish_send(connection, send);
    }
    case packet::write_fin:
      return rendezvous_.handle_write_fin(connection, bytes);
    case packet::cancel_request:
      return cancel_.handle_cancel_request(connection,
                                           read_header<packet::CancelRequest>(bytes, source));
    case packet::cancel_response:
      return cancel_.handle_cancel_response(connection,
                                            read_header<packet::CancelResponse>(bytes, source));
    case packet::credit:
      return FlowControl::handle_credit(connection, read_header<packet::Credit>(bytes, source));
    case packet::credit_request:
      return flow_control_.handle_credit_request(connection);
    case packet::wakeup:
      return;
    default:
      if (active_messages_.try_dispatch(*this, incoming.kind - packet::active_message, source,
                                        bytes)) {
        return;
      }
      fail(ErrorClass::intern, "protocol error: packet from process {} has unknown kind {}",
           to_index(source), int{incoming.kind});
  }
}

void Vci::handle_packet(Proc source, std::uint8_t kind, transport::ByteSpan packet) {
  handle_packet(connections_.get_connection(source), {kind, packet});
}

std::byte* Vci::get_remainder_buffer(Proc source, Bytes size) {
  const Connection& connection = connections_.get_connection(source);
  return connection.failure ? nullptr : EagerProtocol::get_remainder_buffer(connection, size);
}

void Vci::handle_remainder(Proc source, transport::ByteSpan remainder) {
  Connection& connection = connections_.get_connection(source);
  if (!connection.failure) eager_.handle_remainder(connection, remainder);
}

}  // namespace dunlin
