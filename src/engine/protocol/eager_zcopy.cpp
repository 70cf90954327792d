// Over TCP, a medium-sized message is sent eagerly from the application's buffer. Its first bytes
// travel in a packet, and the remainder is read straight into the receive's buffer, if one is
// posted by then. The send completes when the socket has taken all of it, which needs no receive.

#include <memory>

#include "engine/protocol/cancel.hpp"
#include "engine/protocol/eager.hpp"
#include "engine/vci.hpp"

namespace dunlin {

struct EagerProtocol::ZcopyCompletion : transport::Completion, Pooled {
  EagerProtocol& protocol;
  Connection& connection;
  Request& send;
};

bool EagerProtocol::try_send_zcopy(Connection& connection, packet::MatchHeader header,
                                   Request& send) {
  transport::NetworkEndpoint& network = connection.channel.get_network();
  std::byte* body = connection.channel.reserve(
      network.get_zcopy_packet_bytes(transport::first_line_bytes, send.buffer.size()));
  if (!body) return false;
  const ByteSpan data(send.buffer.data(), send.buffer.size());
  const packet::EagerZcopy zcopy_header{
      {header, static_cast<std::uint32_t>(data.size()),
       send.mode == SendMode::synchronous ? send.get_index() : 0},
      FlowControl::take_piggyback_credit(connection, header.context)};
  std::memcpy(body, &zcopy_header, sizeof zcopy_header);
  auto* completion = new ZcopyCompletion{{}, {}, *this, connection, send};
  completion->on_complete = [](transport::Completion& base) {
    const std::unique_ptr<ZcopyCompletion> finished(&static_cast<ZcopyCompletion&>(base));
    finished->protocol.finish_zcopy(*finished);
  };
  send.send_state = Request::SendState::zcopy_in_flight;
  network.commit_zcopy_packet(connection.peer, packet::eager_zcopy, transport::first_line_bytes,
                              data, *completion);
  return true;
}

void EagerProtocol::finish_zcopy(const ZcopyCompletion& completion) {
  Request& send = completion.send;
  if (completion.connection.failure) return fail_request(completion.connection, send);
  if (has_any_failure()) send.vci->schedule_failure_check();  // its context may be revoked
  if (send.mode == SendMode::synchronous) return await_ack(completion.connection, send);
  send.send_state = Request::SendState::sent;
  cancel_.complete_send(send);
}

void EagerProtocol::handle_eager_zcopy(Connection& connection, const packet::EagerZcopy& header,
                                       ByteSpan fragment) {
  if (header.credit.bytes > 0) FlowControl::handle_credit(connection, header.credit);
  handle_eager_first(connection, header.first, fragment);
}

std::byte* EagerProtocol::get_remainder_buffer(const Connection& connection, Bytes size) {
  const Connection::Reassembly& reassembly = connection.reassembly;
  const Bytes remaining_bytes = reassembly.total_bytes - reassembly.received_bytes;
  if (size > remaining_bytes) {
    fail(ErrorClass::intern,
         "protocol error: zero-copy remainder from process {} has {} bytes; expected at most {}",
         to_index(connection.peer), size, remaining_bytes);
  }
  const Request* receive = reassembly.receive;
  const bool can_receive_in_place =
      receive && receive->buffer.is_contiguous() && receive->status.bytes == reassembly.total_bytes;
  return can_receive_in_place ? receive->buffer.data() + reassembly.received_bytes : nullptr;
}

void EagerProtocol::handle_remainder(Connection& connection, ByteSpan remainder) {
  if (remainder.data() != get_remainder_buffer(connection, remainder.size())) {
    return handle_eager_middle(connection, remainder);
  }
  Connection::Reassembly& reassembly = connection.reassembly;
  reassembly.received_bytes += remainder.size();
  if (reassembly.received_bytes == reassembly.total_bytes) {
    std::exchange(reassembly.receive, nullptr)->complete();
  }
}

}  // namespace dunlin
