// Credits bound the memory of unexpected messages. A sender consumes them for each message, and the
// receiver returns them once the message has been received.
//
// Applications rely on buffering that the standard does not promise, so a receiver grants a blocked
// sender an overdraft: at once if it waits for a message from that sender, which may be queued
// behind the others, and otherwise at a low, constant rate.
//
// The library's own messages get no overdraft, and never wait for credits. Without credits they are
// sent synchronously, so a receiver stores no more of them than their sender has requests.
#pragma once

#include <vector>

#include "engine/connection_table.hpp"
#include "engine/matching/match_queues.hpp"

namespace dunlin {

class FlowControl {
 public:
  static std::int64_t compute_initial_credits(int job_size);

  FlowControl(Proc self, ConnectionTable& connections);

  // The sender's side. `eager_bytes` is 0 for a rendezvous message that is not buffered.

  static std::int64_t get_credits(const Connection& connection, Context context) {
    return connection.credits.available[packet::get_credit_pool(context)];
  }
  static bool has_credits(const Connection& connection, Context context, Bytes eager_bytes) {
    return get_credits(connection, context) >= packet::get_credit_cost(eager_bytes);
  }
  static void consume_credits(Connection& connection, Context context, Bytes eager_bytes) {
    connection.credits.available[packet::get_credit_pool(context)] -=
        packet::get_credit_cost(eager_bytes);
  }
  // Tells the receiver, once, that an application message waits for credits.
  void request_credits(Connection& connection);
  static void handle_credit(Connection& connection, packet::Credit credit);

  // The receiver's side.

  // It returns credits in batches of this size, since each packet on a network is a system call.
  std::int64_t get_return_threshold() const { return return_threshold_; }
  void return_credits(Connection& connection, Context context, Bytes eager_bytes) {
    const packet::CreditPool pool = packet::get_credit_pool(context);
    std::int64_t& bytes = connection.credits.to_return[pool];
    if ((bytes += packet::get_credit_cost(eager_bytes)) >= return_threshold_) {
      grant_credits(connection, bytes, pool);
    }
  }
  // For an unexpected message that has matched, or has been dropped.
  void return_credits(const UnexpectedMessage& message);
  // For a message that consumed credits for `eager_bytes`, which it turned out not to need.
  static void refund_credits(Connection& connection, Context context, Bytes eager_bytes);
  // The credits to return with an outgoing message.
  static packet::Credit take_piggyback_credit(Connection& connection, Context context);
  void handle_credit_request(Connection& connection);

  bool has_blocked_senders() const { return !blocked_senders_.empty(); }
  // For a probe for a message from `source`, which may be `any_proc`.
  void grant_credits_to_blocked_senders(Proc source);
  // Returns whether it unblocked a sender.
  bool grant_overdrafts(PostedQueue& posted);

  // Once the peer has failed or terminated: no later send has credits.
  void remove_connection(Connection& connection);

 private:
  void grant_credits(Connection& connection, std::int64_t bytes,
                     packet::CreditPool pool = packet::CreditPool::application);

  const std::int64_t return_threshold_;
  std::vector<Connection*> blocked_senders_;
  os::Nanoseconds next_overdraft_time_ = 0;
  ConnectionTable& connections_;
  const Proc self_;
};

}  // namespace dunlin
