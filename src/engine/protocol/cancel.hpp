// Cancellation. Both ends of a connection count its messages, so a sender can name a message by its
// sequence number even after the send has completed. The receiver replies whether it has dropped
// the message, or a receive had already matched it.
//
// The wait for a cancelled send must be local, so the sender keeps waking the receiver's progress
// thread until the send has completed.
#pragma once

#include <map>
#include <utility>

#include "engine/matching/matcher.hpp"
#include "engine/protocol/flow_control.hpp"

namespace dunlin {

class EagerProtocol;
class RendezvousProtocol;

class CancelProtocol {
 public:
  CancelProtocol(Proc self, ConnectionTable& connections, FlowControl& flow_control,
                 Matcher& matcher, EagerProtocol& eager, RendezvousProtocol& rendezvous)
      : connections_(connections),
        flow_control_(flow_control),
        matcher_(matcher),
        eager_(eager),
        rendezvous_(rendezvous),
        self_(self) {}

  void cancel_receive(Request& receive);
  void cancel_send(Request& send);

  void handle_cancel_request(Connection& connection, const packet::CancelRequest& request);
  void handle_cancel_response(Connection& connection, const packet::CancelResponse& response);

  // Completes `send`, unless it has to wait for a `cancel_response` first.
  void complete_send(Request& send) {
    if (cancellations_.empty() || !should_await_response(send)) send.complete();
  }

  bool has_cancellations() const { return !cancellations_.empty(); }
  bool has_cancellation(Proc peer) const;
  // Wakes the receivers, and decides for those that have finalized. Returns whether it decided any.
  bool check_receivers();

  // Ends the cancellations of sends to a failed peer, as unsuccessful.
  void abandon_cancellations(Connection& connection);

 private:
  struct Cancellation {
    Request* send;
    bool has_failed;  // the message has matched, and the send has yet to complete
  };

  packet::CancelResponse drop_message(Connection& connection, const packet::CancelRequest& request);
  bool should_await_response(const Request& send);

  std::map<std::pair<Proc, packet::SequenceNumber>, Cancellation> cancellations_;
  os::Nanoseconds next_check_time_ = 0;
  ConnectionTable& connections_;
  FlowControl& flow_control_;
  Matcher& matcher_;
  EagerProtocol& eager_;
  RendezvousProtocol& rendezvous_;
  const Proc self_;
};

}  // namespace dunlin
