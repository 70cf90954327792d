// The eager protocol: the sender transmits a message without waiting for its receive, and consumes
// credits for the memory that it needs if it is unexpected. A synchronous send then waits for a
// `send_ack`, which the receiver sends when the message has matched.
#pragma once

#include "engine/matching/matcher.hpp"
#include "engine/protocol/device_staging.hpp"
#include "engine/protocol/flow_control.hpp"
#include "engine/protocol/select.hpp"
#include "memory/unpack_fragment.hpp"

namespace dunlin {

class CancelProtocol;

class EagerProtocol {
 public:
  using ByteSpan = transport::ByteSpan;

  EagerProtocol(ConnectionTable& connections, FlowControl& flow_control, Matcher& matcher,
                CancelProtocol& cancel, DeviceStager& stager)
      : matcher_(matcher),
        flow_control_(flow_control),
        connections_(connections),
        cancel_(cancel),
        stager_(stager) {}

  // The sender's side. Each `try_` function returns false if the transport is full.

  // `protocol` must satisfy `is_copied_eagerly`.
  bool try_send(Connection& connection, SendProtocol protocol, const packet::EagerFirst& header,
                const ConstBuffer& data);
  // Completes `send` later, when the network has read its buffer.
  bool try_send_zcopy(Connection& connection, packet::MatchHeader header, Request& send);
  static void await_ack(Connection& connection, Request& send);
  // Ends a send's wait for its acknowledgment.
  void finish_send(Connection& connection, Request& send);

  // The receiver's side.

  void handle_eager_only(Connection& connection, packet::MatchHeader header, ByteSpan data) {
    Request* receive = matcher_.match_message(connection, header, data.size());
    if (!receive) return enqueue_complete_message(connection, header, data);
    if (receive->buffer.is_contiguous()) [[likely]] {
      unpack_fragment(receive->buffer, 0, data.first(receive->status.bytes));
      receive->complete();
    } else {
      deliver_message(*receive, data);
    }
    flow_control_.return_credits(connection, header.context, data.size());
  }
  void handle_eager_first(Connection& connection, const packet::EagerFirst& header,
                          ByteSpan fragment);
  void handle_eager_middle(Connection& connection, ByteSpan fragment);
  void handle_eager_zcopy(Connection& connection, const packet::EagerZcopy& header,
                          ByteSpan fragment);
  // Where the network may write the next `size` bytes of a zero-copy message; null for anywhere.
  static std::byte* get_remainder_buffer(const Connection& connection, Bytes size);
  void handle_remainder(Connection& connection, ByteSpan remainder);

  // Gives an unexpected message to its bound `receive`, which also gets any later fragments.
  void deliver_unexpected(UnexpectedMessage& message, Request& receive);

  static void fail_partial_receive(Connection& connection);

 private:
  struct ZcopyCompletion;

  bool try_send_multi_packet(Connection& connection, const packet::EagerFirst& header,
                             const ConstBuffer& data);
  void enqueue_complete_message(Connection& connection, packet::MatchHeader header, ByteSpan data);
  void deliver_message(Request& receive, ByteSpan data);
  void deliver_fragment(Request& receive, Bytes offset, ByteSpan fragment);
  void complete_receive(Request& receive);
  void finish_zcopy(const ZcopyCompletion& completion);

  Matcher& matcher_;
  FlowControl& flow_control_;
  ConnectionTable& connections_;
  CancelProtocol& cancel_;
  DeviceStager& stager_;
};

}  // namespace dunlin
