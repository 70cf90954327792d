// Messages of a process to itself. They need no packets and no credits. A large or synchronous one
// that is unexpected stays in its sender's buffer until it has matched.
#pragma once

#include "engine/connection_table.hpp"
#include "engine/matching/matcher.hpp"

namespace dunlin {

class SelfProtocol {
 public:
  SelfProtocol(Proc self, ConnectionTable& connections, Matcher& matcher,
               os::EventCount& wakeup_event)
      : connections_(connections), matcher_(matcher), wakeup_event_(wakeup_event), self_(self) {}

  // Returns false, and sends nothing, if the send could not complete at once.
  bool try_send(const Envelope& envelope, const ConstBuffer& data, bool is_synchronous);
  // For a send for which `try_send` has just returned false.
  void enqueue_send(const Envelope& envelope, Request& send);

  // Copies the message of such a send to its bound `receive`, and completes both.
  void deliver_unexpected(UnexpectedMessage& message, Request& receive);

 private:
  ConnectionTable& connections_;
  Matcher& matcher_;
  os::EventCount& wakeup_event_;  // another thread may wait for the message
  const Proc self_;
};

}  // namespace dunlin
