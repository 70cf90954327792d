// A receive or a matched probe, from its entry point until it is posted or has matched.

#include <mutex>

#include "engine/runtime.hpp"
#include "engine/vci.hpp"

namespace dunlin {

[[gnu::always_inline]] inline void Vci::start_receive_locked(Request& receive, MatchKey key,
                                                             const Buffer& buffer) {
  receive.match_key = key;
  receive.set_buffer(buffer);
  if (has_revocations() && try_fail_revoked(receive)) return;
  if (UnexpectedMessage* message = matcher_.find_unexpected(key)) {
    matcher_.dequeue_unexpected(*message);
    flow_control_.return_credits(*message);
    return deliver_unexpected(*message, receive);
  }
  if (key.peer == any_proc) {
    open_network_endpoint_if_used();
    return matcher_.post_receive(receive, nullptr);
  }
  Connection& connection = connections_.get_connection(key.peer);
  if (connection.failure) [[unlikely]] {
    return fail_request(connection, receive);
  }
  matcher_.post_receive(receive, &connection);
}

[[gnu::flatten]] Request& Vci::post_receive(Context context, Proc source, Tag tag,
                                            const Buffer& buffer, ErrorHandlerOwner owner) {
  Request& request = Request::create(Request::Kind::receive, *this, owner);
  const std::scoped_lock lock(*this);
  start_receive_locked(request, {context, source, tag}, buffer);
  return request;
}

void Vci::start_receive(Request& request, MatchKey key, const Buffer& buffer) {
  request.kind = Request::Kind::receive;
  const std::scoped_lock lock(*this);
  start_receive_locked(request, key, buffer);
}

// A message from a peer with no connection yet can arrive only at an open endpoint.
void Vci::open_network_endpoint_if_used() {
  if (runtime_.uses_network()) connections_.get_network_endpoint();
}

// For probes. If there is no message, it makes sure that one can arrive.
UnexpectedMessage* Vci::probe_unexpected(MatchKey key) {
  if (UnexpectedMessage* message = matcher_.find_unexpected(key)) return message;
  open_network_endpoint_if_used();
  flow_control_.grant_credits_to_blocked_senders(key.peer);
  return nullptr;
}

Request* Vci::match_probe(const MatchKey& key, ErrorHandlerOwner owner) {
  const std::scoped_lock lock(*this);
  UnexpectedMessage* message = probe_unexpected(key);
  if (!message) return nullptr;
  Request& request = Request::create(Request::Kind::message, *this, owner);
  matcher_.dequeue_unexpected(*message);
  flow_control_.return_credits(*message);
  request.unexpected_message = message;
  request.status = message->get_status();
  return &request;
}

void Vci::receive_matched(Request& message, const Buffer& buffer) {
  const std::scoped_lock lock(*this);
  message.kind = Request::Kind::receive;
  message.set_buffer(buffer);
  deliver_unexpected(*message.unexpected_message, message);
}

[[gnu::noinline]] void Vci::deliver_unexpected(UnexpectedMessage& message, Request& receive) {
  receive.match_key = message.get_match_key();
  bind_receive(receive, message.get_status());
  switch (message.protocol) {
    case UnexpectedMessage::Protocol::eager:
      eager_.deliver_unexpected(message, receive);
      break;
    case UnexpectedMessage::Protocol::rendezvous:
      rendezvous_.deliver_unexpected(message, receive);
      break;
    case UnexpectedMessage::Protocol::self:
      self_protocol_.deliver_unexpected(message, receive);
      break;
  }
  Matcher::destroy_unexpected(message);
}

std::size_t Vci::drop_unexpected(Context base_context) {
  const auto drop_context = [&](Context context) {
    std::size_t dropped_count = 0;
    while (UnexpectedMessage* message = matcher_.find_unexpected({context, any_proc, any_tag})) {
      if (message->send_request) {
        connections_.send_packet(*message->connection, packet::send_ack,
                                 as_byte_span(message->send_request));
      }
      matcher_.dequeue_unexpected(*message);
      flow_control_.return_credits(*message);
      Matcher::destroy_unexpected(*message);
      ++dropped_count;
    }
    return dropped_count;
  };
  const std::scoped_lock lock(*this);
  // The messages of collectives stay, as evidence of a mismatch, unless a failure explains them.
  if (has_any_failure()) drop_context(base_context + collective_context);
  drop_context(base_context + partitioned_context);
  drop_context(base_context + setup_context);
  return drop_context(base_context);
}

}  // namespace dunlin
