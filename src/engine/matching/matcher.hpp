#pragma once

#include "engine/connection.hpp"
#include "engine/matching/match_queues.hpp"

namespace dunlin {

class Vci;

[[gnu::cold]] void truncate_receive(Request& receive, Bytes message_bytes);

// Binds `receive` to a message. From then on `status.bytes` is the size that fits in its buffer.
inline void bind_receive(Request& receive, const Status& message) {
  receive.status = message;
  receive.send_state = Request::SendState::transferring;
  receive.rendezvous = nullptr;
  if (message.bytes > receive.buffer.size()) truncate_receive(receive, message.bytes);
}

// A VCI's posted receives and unexpected messages, with their counts in each Connection.
class Matcher {
 public:
  explicit Matcher(Vci& vci) : vci_(vci) {}

  PostedQueue& get_posted_queue() { return posted_; }
  const UnexpectedQueue& get_unexpected_queue() const { return unexpected_; }
  bool has_posted() const { return !posted_.empty(); }

  // `source` is null for a receive from any source.
  void post_receive(Request& receive, Connection* source) {
    if (source) ++source->matching.posted_count;
    receive.send_state = Request::SendState::posted;
    posted_.add(receive);
  }
  void remove_posted(Request& receive, Connection* source) {
    if (source) --source->matching.posted_count;
    posted_.remove(receive);
  }

  // Call it once for each arriving message. Returns its bound receive, or null if it is unexpected.
  Request* match_message(Connection& connection, packet::MatchHeader header, Bytes size) {
    ++connection.matching.received_count;
    Request* receive = posted_.pop_match({header.context, connection.peer, header.tag});
    if (!receive) return nullptr;
    if (receive->match_key.peer != any_proc) --connection.matching.posted_count;
    receive->match_key.peer = connection.peer;
    bind_receive(*receive, {header.source, header.tag, size});
    return receive;
  }

  // Takes ownership of `message`, for which the last `match_message` found no receive.
  void enqueue_unexpected(UnexpectedMessage& message, Connection& connection,
                          packet::MatchHeader header, Bytes size);
  UnexpectedMessage* find_unexpected(MatchKey key) { return unexpected_.find_first(key); }
  // The one with this exact key and sequence number.
  UnexpectedMessage* find_unexpected(MatchKey key, packet::SequenceNumber sequence_number);
  // Removes `message` from matching. The caller returns its credits.
  void dequeue_unexpected(UnexpectedMessage& message);
  // For a dequeued message. Its remaining fragments are dropped, unless a receive has taken over.
  static void destroy_unexpected(UnexpectedMessage& message);

  // Fails the posted receives that name the peer of `connection`.
  void fail_posted_receives(Connection& connection);

 private:
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
  Vci& vci_;
};

}  // namespace dunlin
