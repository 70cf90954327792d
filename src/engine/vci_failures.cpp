// Applies process failures and revocations to the operations of a VCI.
#include <mutex>
#include <vector>

#include "engine/runtime.hpp"
#include "engine/vci.hpp"

namespace dunlin {

void Vci::handle_peer_failure(Proc peer, const Error& error) {
  runtime_.get_failure_state().record_process_failure(peer, error);
  const std::scoped_lock lock(*this);
  fail_connection(connections_.get_connection(peer), error);
}

void Vci::apply_failures() {
  const std::scoped_lock lock(*this);
  applied_epoch_ = failure_epoch.load(std::memory_order_acquire);
  FailureState& state = runtime_.get_failure_state();
  for (const Proc peer : state.list_failed_processes(applied_failure_count_)) {
    ++applied_failure_count_;
    shm::LocalPeer* local_peer = runtime_.get_process_table().find_local_peer(peer);
    transport::NetworkEndpoint* network = connections_.find_network_endpoint();
    if (local_peer) local_peer->deny_cma();  // another process may get its pid
    if (network && !local_peer) network->abandon_peer(peer);
    // A local peer may have left a packet half-written before any of its packets arrived.
    Connection* connection =
        local_peer ? &connections_.get_connection(peer) : connections_.find_connection(peer);
    if (connection) fail_connection(*connection, *state.find_process_failure(peer));
  }
  revoked_contexts_.insert_range(state.list_revocations(revoked_contexts_.size()));
  has_revocations_ = !revoked_contexts_.empty();
  if (has_revocations_) fail_revoked_requests();
  active_messages_.handle_failures(*this);
  wakeup_event_.notify_waiters();
}

void Vci::fail_connection(Connection& connection, const Error& error) {
  if (!connection.failure) connection.set_failure(error);
  flow_control_.remove_connection(connection);
  cancel_.abandon_cancellations(connection);
  matcher_.fail_posted_receives(connection);
  EagerProtocol::fail_partial_receive(connection);
  for (auto* sends : {&connection.backlog.internal_sends, &connection.backlog.application_sends}) {
    while (Request* send = sends->pop_front()) fail_request(connection, *send);
  }
  for (Request* next = connection.active_requests.front(); next;) {
    Request& request = *std::exchange(next, next->next);
    if (request.is_rendezvous()) {
      rendezvous_.fail_transfer(request);
    } else {
      connection.active_requests.remove(request);
      fail_request(connection, request);
    }
  }
  connections_.mark_backlogged(connection);  // the next poll discards its packets
  wakeup_event_.notify_waiters();
}

// A transfer that has matched runs to its end, since the peer may be accessing its buffer.
void Vci::fail_revoked_requests() {
  std::vector<Request*> requests;
  const auto add_request = [&](Request& request) {
    if (request.send_state != Request::SendState::transferring &&
        is_revoked(request.match_key.context)) {
      requests.push_back(&request);
    }
  };
  matcher_.get_posted_queue().for_each(add_request);
  connections_.for_each_connection([&](const Connection& connection) {
    for (const auto* list : {&connection.backlog.internal_sends,
                             &connection.backlog.application_sends, &connection.active_requests}) {
      for (Request* request = list->front(); request; request = request->next)
        add_request(*request);
    }
  });
  for (Request* request : requests) {
    request->set_error(make_revocation_error());
    cancel(*request);
  }
}

bool Vci::search_revocations(Context context) const {
  return revoked_contexts_.contains(get_first_context(context));
}

bool Vci::try_fail_revoked(Request& request) const {
  if (!is_revoked(request.match_key.context)) return false;
  request.set_error(make_revocation_error());
  request.send_state = Request::SendState::failed;
  request.complete();
  return true;
}

}  // namespace dunlin
