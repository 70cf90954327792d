#include "engine/protocol/self.hpp"

#include "base/selection_observer.hpp"
#include "engine/protocol/eager.hpp"
#include "memory/local_copy.hpp"

namespace dunlin {

bool SelfProtocol::try_send(const Envelope& envelope, const ConstBuffer& data,
                            bool is_synchronous) {
  Connection& connection = connections_.get_connection(self_);
  const packet::MatchHeader header = packet::make_match_header(envelope);
  const Bytes size = data.size();
  Request* receive = matcher_.match_message(connection, header, size);
  connection.sent_count = connection.matching.received_count;
  if (receive) {
    if (data.is_contiguous()) {
      unpack(receive->buffer, 0, {data.data(), receive->status.bytes});
    } else {
      copy_between_buffers(CopyTarget::local, data, receive->buffer, receive->status.bytes);
    }
    receive->complete();
  } else if (size <= transport::max_eager_bytes && !is_synchronous) {
    auto& message = UnexpectedMessage::create(UnexpectedMessage::Protocol::eager, size);
    pack(data, 0, {message.get_body(), size});
    matcher_.enqueue_unexpected(message, connection, header, size);
  } else {
    return false;
  }
  record_protocol("self", size, is_internal(header.context));
  wakeup_event_.notify_waiters();
  return true;
}

void SelfProtocol::enqueue_send(const Envelope& envelope, Request& send) {
  Connection& connection = connections_.get_open_connection(self_);
  auto& message = UnexpectedMessage::create(UnexpectedMessage::Protocol::self, 0, send.get_index());
  matcher_.enqueue_unexpected(message, connection, packet::make_match_header(envelope),
                              send.buffer.size());
  send.sequence_number = connection.sent_count;
  EagerProtocol::await_ack(connection, send);
  record_protocol("self", message.size, is_internal(envelope.context));
  wakeup_event_.notify_waiters();
}

void SelfProtocol::deliver_unexpected(UnexpectedMessage& message, Request& receive) {
  Request& send = *Request::find(message.send_request);
  copy_between_buffers(CopyTarget::local, send.buffer, receive.buffer, receive.status.bytes);
  message.connection->active_requests.remove(send);
  send.complete();
  receive.complete();
  wakeup_event_.notify_waiters();
}

}  // namespace dunlin
