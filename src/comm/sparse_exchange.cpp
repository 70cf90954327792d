#include "comm/sparse_exchange.hpp"

#include "engine/request/request_awaiter.hpp"

namespace dunlin {
namespace {

// A synchronous send completes when it is matched, so all messages are matched once any rank leaves
// the barrier.
Task send_and_synchronize(coll::Team& team, Context context, Tag tag,
                          const std::vector<SparseMessage>& outgoing,
                          std::function<Task()> start_barrier) {
  std::vector<RequestAwaiter> sends;
  for (const SparseMessage& message : outgoing) {
    sends.emplace_back(team.get_vci().send(
        {context, team.get_members()[message.peer], tag, team.get_rank()},
        make_byte_buffer(message.bytes.data(), message.bytes.size()), {}, SendMode::synchronous));
  }
  for (const RequestAwaiter& send : sends) {
    co_await ConditionAwaiter{[&] { return send.await_ready() || team.has_failed(); }};
    team.throw_if_failed();
    send.await_resume();
  }
  co_await start_barrier();
}

}  // namespace

Task exchange_sparse(coll::Team& team, Context context, Tag tag,
                     const std::vector<SparseMessage>& outgoing,
                     std::vector<SparseMessage>& incoming, std::function<Task()> start_barrier) {
  Vci& vci = team.get_vci();
  Task sender = send_and_synchronize(team, context, tag, outgoing, std::move(start_barrier));
  std::vector<RequestAwaiter> receives;
  for (;;) {
    // A matched probe, since after a failure the sender cancels its messages.
    Request* message = nullptr;
    co_await ConditionAwaiter{[&] {
      message = vci.match_probe({context, any_proc, tag}, {});
      return message || sender.advance();
    }};
    if (!message) break;
    std::vector<std::byte>& bytes =
        incoming.emplace_back(message->status.source, std::vector<std::byte>(message->status.bytes))
            .bytes;
    vci.receive_matched(*message, make_byte_buffer(bytes.data(), bytes.size()));
    receives.emplace_back(*message);
  }
  sender.rethrow_if_failed();
  for (RequestAwaiter& receive : receives) co_await receive;
}

}  // namespace dunlin
