#include "engine/protocol/flow_control.hpp"

#include <algorithm>

#include "base/counters.hpp"

namespace dunlin {
namespace {

using namespace engine_tuning;
using enum packet::CreditPool;

Counter starved_senders("starved_senders", "Times that a sender to this rank ran out of credits");

}  // namespace

std::int64_t FlowControl::compute_initial_credits(int job_size) {
  return std::clamp(total_credit_bytes / job_size, min_initial_credit_bytes,
                    max_initial_credit_bytes);
}

FlowControl::FlowControl(Proc self, ConnectionTable& connections)
    : return_threshold_(std::max(credit_grant_bytes, connections.get_initial_credits() / 4)),
      connections_(connections),
      self_(self) {}

void FlowControl::request_credits(Connection& connection) {
  if (std::exchange(connection.credits.has_requested, true)) return;
  connections_.send_packet(connection, packet::credit_request, {});
}

void FlowControl::handle_credit(Connection& connection, packet::Credit credit) {
  if (credit.pool > internal) {
    fail(ErrorClass::intern, "protocol error: credits from process {} are for unknown pool {}",
         to_index(connection.peer), std::to_underlying(credit.pool));
  }
  connection.credits.available[credit.pool] += credit.bytes;
  if (credit.pool == application) connection.credits.has_requested = false;
}

void FlowControl::return_credits(const UnexpectedMessage& message) {
  if (message.connection->peer == self_) return;
  const bool is_eager = message.protocol == UnexpectedMessage::Protocol::eager;
  return_credits(*message.connection, message.get_match_key().context, is_eager ? message.size : 0);
}

void FlowControl::refund_credits(Connection& connection, Context context, Bytes eager_bytes) {
  connection.credits.to_return[packet::get_credit_pool(context)] +=
      static_cast<std::int64_t>(eager_bytes);
}

packet::Credit FlowControl::take_piggyback_credit(Connection& connection, Context context) {
  const packet::CreditPool pool = packet::get_credit_pool(context);
  std::int64_t& bytes = connection.credits.to_return[pool];
  if (connection.credits.is_peer_blocked || bytes <= 0) return {0, pool};
  return {static_cast<std::int32_t>(std::exchange(bytes, 0)), pool};
}

void FlowControl::handle_credit_request(Connection& connection) {
  starved_senders.add();
  Connection::Credits& credits = connection.credits;
  if (credits.to_return[application] > 0) {
    return grant_credits(connection, credits.to_return[application]);
  }
  if (!std::exchange(credits.is_peer_blocked, true)) blocked_senders_.push_back(&connection);
}

void FlowControl::grant_credits(Connection& connection, std::int64_t bytes,
                                packet::CreditPool pool) {
  connection.credits.to_return[pool] -= bytes;
  if (pool == application && std::exchange(connection.credits.is_peer_blocked, false)) {
    std::erase(blocked_senders_, &connection);
  }
  if (connection.failure) return;
  connections_.send_packet(connection, packet::credit,
                           as_byte_span(packet::Credit{static_cast<std::int32_t>(bytes), pool}));
}

void FlowControl::grant_credits_to_blocked_senders(Proc source) {
  for (std::size_t index = blocked_senders_.size(); index-- > 0;) {
    Connection& sender = *blocked_senders_[index];
    if (source == any_proc || source == sender.peer) grant_credits(sender, credit_grant_bytes);
  }
}

bool FlowControl::grant_overdrafts(PostedQueue& posted) {
  const std::size_t blocked_count = blocked_senders_.size();
  for (std::size_t index = blocked_count; index-- > 0;) {
    Connection& sender = *blocked_senders_[index];
    if (sender.matching.posted_count > 0 || posted.has_any_source_receive()) {
      grant_credits(sender, credit_grant_bytes);
    }
  }
  const os::Nanoseconds now = os::get_monotonic_time();
  if (has_blocked_senders() && now >= next_overdraft_time_) {
    next_overdraft_time_ = now + overdraft_interval;
    grant_credits(*blocked_senders_.front(), credit_grant_bytes);
  }
  return blocked_senders_.size() < blocked_count;
}

void FlowControl::remove_connection(Connection& connection) {
  connection.credits.available = Connection::CreditCounts(0);
  std::erase(blocked_senders_, &connection);
}

}  // namespace dunlin
