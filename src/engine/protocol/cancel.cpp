#include "engine/protocol/cancel.hpp"

#include <vector>

#include "engine/protocol/eager.hpp"
#include "engine/protocol/rendezvous.hpp"

namespace dunlin {
namespace {

using SendState = Request::SendState;

// For a transmitted send that waited only for its `cancel_response`.
void complete_reactivated_send(Request& send) {
  send.is_reactivated.store(false, std::memory_order_relaxed);
  send.complete();
}

}  // namespace

void CancelProtocol::cancel_receive(Request& receive) {
  if (receive.is_complete() || receive.send_state != SendState::posted) return;
  matcher_.remove_posted(receive, connections_.find_connection(receive.match_key.peer));
  receive.status.cancelled = true;
  receive.complete();
}

void CancelProtocol::cancel_send(Request& send) {
  if ((send.is_complete() && send.send_state != SendState::sent) || send.status.cancelled) return;
  const auto [context, destination, tag] = send.match_key;
  Connection* connection = connections_.find_connection(destination);
  if (!connection || connection->failure) return;  // the receiver has terminated
  if (send.send_state == SendState::queued) {
    connection->backlog.get_sends(context).remove(send);
    send.status.cancelled = true;
    return send.complete();
  }
  if (cancellations_.empty()) {
    next_check_time_ = os::get_monotonic_time() + engine_tuning::cancel_check_interval;
  }
  const bool is_matched = send.send_state == SendState::transferring;
  const bool is_new =
      cancellations_.try_emplace({destination, send.sequence_number}, &send, is_matched).second;
  if (!is_new || is_matched) return;
  send.is_reactivated.store(send.is_complete(), std::memory_order_relaxed);
  send.activate();
  const packet::CancelRequest request{context, tag, send.sequence_number};
  if (destination == self_) {
    return handle_cancel_response(*connection, drop_message(*connection, request));
  }
  connections_.send_packet(*connection, packet::cancel_request, as_byte_span(request));
}

void CancelProtocol::handle_cancel_request(Connection& connection,
                                           const packet::CancelRequest& request) {
  connections_.send_packet(connection, packet::cancel_response,
                           as_byte_span(drop_message(connection, request)));
}

packet::CancelResponse CancelProtocol::drop_message(Connection& connection,
                                                    const packet::CancelRequest& request) {
  UnexpectedMessage* message = matcher_.find_unexpected(
      {request.context, connection.peer, static_cast<Tag>(request.tag)}, request.sequence_number);
  if (!message) return {request.sequence_number, false};
  matcher_.dequeue_unexpected(*message);
  flow_control_.return_credits(*message);
  Matcher::destroy_unexpected(*message);
  return {request.sequence_number, true};
}

void CancelProtocol::handle_cancel_response(Connection& connection,
                                            const packet::CancelResponse& response) {
  const auto entry = cancellations_.find({connection.peer, response.sequence_number});
  if (entry == cancellations_.end()) return;  // the send's acknowledgment arrived first
  Request& send = *entry->second.send;
  entry->second.has_failed = true;
  if (response.is_cancelled || send.send_state == SendState::sent) cancellations_.erase(entry);
  send.status.cancelled = response.is_cancelled;
  if (send.send_state == SendState::sent) return complete_reactivated_send(send);
  if (!response.is_cancelled) return;
  send.is_rendezvous() ? rendezvous_.finish_send(send) : eager_.finish_send(connection, send);
}

bool CancelProtocol::should_await_response(const Request& send) {
  const auto entry = cancellations_.find({send.match_key.peer, send.sequence_number});
  if (entry == cancellations_.end()) return false;
  if (send.send_state == SendState::sent && !entry->second.has_failed) return true;
  cancellations_.erase(entry);
  return false;
}

bool CancelProtocol::has_cancellation(Proc peer) const {
  const auto entry = cancellations_.lower_bound({peer, 0});
  return entry != cancellations_.end() && entry->first.first == peer;
}

// A finalized process sends no response. Its last packets get one more interval to arrive; a send
// that is still unacknowledged after that has not matched.
bool CancelProtocol::check_receivers() {
  const os::Nanoseconds now = os::get_monotonic_time();
  if (now < next_check_time_) return false;
  next_check_time_ = now + engine_tuning::cancel_check_interval;

  std::vector<Request*> unanswered_sends;
  for (auto entry = cancellations_.begin(); entry != cancellations_.end();) {
    Connection& connection = connections_.get_open_connection(entry->first.first);
    for (; entry != cancellations_.end() && entry->first.first == connection.peer; ++entry) {
      if (connection.is_peer_finalized && !entry->second.has_failed) {
        unanswered_sends.push_back(entry->second.send);
      }
    }
    connection.channel.try_wake_progress_thread();  // on a network, it polls by itself
    connection.is_peer_finalized = connection.channel.is_peer_finalized();
  }
  for (const Request* send : unanswered_sends) {
    const bool is_unmatched =
        send->send_state != SendState::sent && send->send_state != SendState::transferring;
    handle_cancel_response(connections_.get_open_connection(send->match_key.peer),
                           {send->sequence_number, is_unmatched});
  }
  return !unanswered_sends.empty();
}

void CancelProtocol::abandon_cancellations(Connection& connection) {
  while (has_cancellation(connection.peer)) {
    const auto entry = cancellations_.extract(cancellations_.lower_bound({connection.peer, 0}));
    Request& send = *entry.mapped().send;
    if (send.send_state == SendState::sent) complete_reactivated_send(send);
  }
}

}  // namespace dunlin
