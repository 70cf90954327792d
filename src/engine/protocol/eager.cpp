#include "engine/protocol/eager.hpp"

#include <algorithm>

#include "engine/protocol/cancel.hpp"

#include "memory/tuned_copy.hpp"

namespace dunlin {

bool EagerProtocol::try_send(Connection& connection, SendProtocol protocol,
                             const packet::EagerFirst& header, const ConstBuffer& data) {
  transport::Channel& channel = connection.channel;
  if (protocol == SendProtocol::eager_multi_packet) {
    return try_send_multi_packet(connection, header, data);
  }
  if (protocol == SendProtocol::eager_pipelined) {
    const bool is_sent = channel.try_send_all_fragments(packet::eager_first, as_byte_span(header),
                                                        packet::eager_middle,
                                                        as_byte_span(packet::EagerMiddle{}), data);
    if (is_sent) connection.rendezvous.budget.record_eager(header.size);
    return is_sent;
  }
  return header.synchronous_send
             ? channel.try_send_fragment(packet::eager_first, as_byte_span(header), data, 0,
                                         header.size)
             : channel.try_send_fragment(packet::eager_only, as_byte_span(header.match_header),
                                         data, 0, header.size);
}

// Packets after the first go to the backlog if the network is full. The progress thread sends them.
bool EagerProtocol::try_send_multi_packet(Connection& connection, const packet::EagerFirst& header,
                                          const ConstBuffer& data) {
  transport::Channel& channel = connection.channel;
  const Bytes max_fragment_bytes =
      channel.get_capabilities().max_packet_bytes - transport::first_line_bytes;
  if (!channel.try_send_fragment(packet::eager_first, as_byte_span(header), data, 0,
                                 max_fragment_bytes)) {
    return false;
  }
  for (Bytes offset = max_fragment_bytes; offset < header.size; offset += max_fragment_bytes) {
    const Bytes size = std::min(max_fragment_bytes, header.size - offset);
    if (connection.backlog.packets.empty() &&
        channel.try_send_fragment(packet::eager_middle, as_byte_span(packet::EagerMiddle{}), data,
                                  offset, size)) {
      continue;
    }
    const Bytes fragment_offset = transport::get_fragment_offset(sizeof(packet::EagerMiddle), size);
    std::byte* body =
        connections_.enqueue_packet(connection, packet::eager_middle, fragment_offset + size);
    pack(data, offset, {body + fragment_offset, size});
  }
  return true;
}

void EagerProtocol::await_ack(Connection& connection, Request& send) {
  send.send_state = Request::SendState::awaiting_ack;
  connection.active_requests.push_back(send);
}

void EagerProtocol::finish_send(Connection& connection, Request& send) {
  if (send.send_state == Request::SendState::zcopy_in_flight) {
    send.mode = SendMode::standard;  // so it completes when the network has read its buffer
    return;
  }
  connection.active_requests.remove(send);
  cancel_.complete_send(send);
}

// Omits the bytes past the end of a truncated receive's buffer.
void EagerProtocol::deliver_fragment(Request& receive, Bytes offset, ByteSpan fragment) {
  if (offset >= receive.status.bytes) return;
  fragment = fragment.first(std::min(fragment.size(), receive.status.bytes - offset));
  receive.buffer.is_on_device() ? stager_.write_fragment(receive, offset, fragment)
                                : unpack_fragment(receive.buffer, offset, fragment);
}

void EagerProtocol::complete_receive(Request& receive) {
  receive.buffer.is_on_device() ? stager_.finish_receive(receive) : receive.complete();
}

void EagerProtocol::deliver_message(Request& receive, ByteSpan data) {
  deliver_fragment(receive, 0, data);
  complete_receive(receive);
}

void EagerProtocol::enqueue_complete_message(Connection& connection, packet::MatchHeader header,
                                             ByteSpan data) {
  auto& message = UnexpectedMessage::create(UnexpectedMessage::Protocol::eager, data.size());
  copy_to_local(message.get_body(), data.data(), data.size());
  matcher_.enqueue_unexpected(message, connection, header, data.size());
}

void EagerProtocol::handle_eager_first(Connection& connection, const packet::EagerFirst& header,
                                       ByteSpan fragment) {
  if (header.size > transport::max_zcopy_bytes) {
    fail(ErrorClass::intern,
         "protocol error: eager message from process {} has size {}; expected at most "
         "max_zcopy_bytes ({})",
         to_index(connection.peer), header.size, transport::max_zcopy_bytes);
  }
  Connection::Reassembly& reassembly = connection.reassembly;
  reassembly = {.receive = matcher_.match_message(connection, header.match_header, header.size),
                .total_bytes = header.size};
  if (reassembly.receive) {
    if (header.synchronous_send) {
      connections_.send_packet(connection, packet::send_ack, as_byte_span(header.synchronous_send));
    }
    flow_control_.return_credits(connection, header.match_header.context, header.size);
  } else {
    reassembly.unexpected_message = &UnexpectedMessage::create(
        UnexpectedMessage::Protocol::eager, header.size, header.synchronous_send);
    matcher_.enqueue_unexpected(*reassembly.unexpected_message, connection, header.match_header,
                                header.size);
  }
  handle_eager_middle(connection, fragment);
}

void EagerProtocol::handle_eager_middle(Connection& connection, ByteSpan fragment) {
  Connection::Reassembly& reassembly = connection.reassembly;
  const Bytes remaining_bytes = reassembly.total_bytes - reassembly.received_bytes;
  if (fragment.size() > remaining_bytes) {
    fail(ErrorClass::intern,
         "protocol error: eager fragment from process {} has {} bytes; expected at most {}",
         to_index(connection.peer), fragment.size(), remaining_bytes);
  }
  if (reassembly.receive) {
    deliver_fragment(*reassembly.receive, reassembly.received_bytes, fragment);
  } else if (reassembly.unexpected_message) {
    copy_to_local(reassembly.unexpected_message->get_body() + reassembly.received_bytes,
                  fragment.data(), fragment.size());
  }
  reassembly.received_bytes += fragment.size();
  if (reassembly.received_bytes < reassembly.total_bytes) return;
  reassembly.unexpected_message = nullptr;
  if (reassembly.receive) complete_receive(*std::exchange(reassembly.receive, nullptr));
}

void EagerProtocol::deliver_unexpected(UnexpectedMessage& message, Request& receive) {
  Connection& connection = *message.connection;
  if (message.send_request && !connection.failure) {
    connections_.send_packet(connection, packet::send_ack, as_byte_span(message.send_request));
  }
  Connection::Reassembly& reassembly = connection.reassembly;
  const bool is_partial = reassembly.unexpected_message == &message;
  deliver_fragment(receive, 0,
                   {message.get_body(), is_partial ? reassembly.received_bytes : message.size});
  if (!is_partial) return complete_receive(receive);
  reassembly.receive = &receive;
  if (connection.failure) fail_partial_receive(connection);
}

void EagerProtocol::fail_partial_receive(Connection& connection) {
  if (Request* receive = std::exchange(connection.reassembly.receive, nullptr)) {
    fail_request(connection, *receive);
  }
}

}  // namespace dunlin
