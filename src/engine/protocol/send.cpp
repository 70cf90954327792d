// A send, from its entry point until its protocol has started.

#include <mutex>

#include "base/counters.hpp"
#include "base/selection_observer.hpp"
#include "engine/vci.hpp"

namespace dunlin {
namespace {

Counter held_sends("held_sends", "Sends that had to wait for credits or for transport capacity");

// Call it when a message or its RTS has been transmitted.
[[gnu::always_inline]] inline void account_send(Connection& connection, Context context,
                                                SendProtocol protocol, Bytes size) {
  ++connection.sent_count;
  FlowControl::consume_credits(connection, context,
                               protocol == SendProtocol::rendezvous ? 0 : size);
  record_protocol(get_protocol_name(protocol), size, is_internal(context));
}

// Whether an internal send with no credits must wait for its match. The messages of partitioned
// requests and windows are bounded by those objects, and must not wait.
bool is_throttled(const Connection& connection, const Request& send) {
  const Context context = send.match_key.context;
  const Bytes size = send.buffer.size();
  return send.mode == SendMode::standard && is_internal(context) &&
         context % contexts_per_owner != partitioned_context &&
         size <= transport::guaranteed_eager_bytes &&
         !FlowControl::has_credits(connection, context, size);
}

// Makes `send` stand for the message that has just been transmitted.
void complete_transmitted_send(Request& send, const Connection& connection) {
  send.sequence_number = connection.sent_count;
  send.send_state = Request::SendState::sent;
  send.complete();
}

}  // namespace

[[gnu::always_inline]] inline bool Vci::try_send_locked(const Envelope& envelope,
                                                        const ConstBuffer& data) {
  if (is_revoked(envelope.context)) return false;
  if (envelope.destination == self_) return self_protocol_.try_send(envelope, data, false);
  Connection& connection = connections_.get_connection(envelope.destination);
  const Bytes size = data.size();
  if (!connection.can_start_send(envelope.context) ||
      !FlowControl::has_credits(connection, envelope.context, size)) {
    return false;
  }
  shm::ShmChannel& shm = connection.channel.get_shm();
  shm.wrap_ring_if_due(size);
  if (!data.is_host_data_within(engine_tuning::max_inline_eager_bytes)) {
    return try_send_medium(connection, envelope, data);
  }

  // With credits, `select_send_protocol` returns `eager` for this size on every channel.
  const packet::MatchHeader header = packet::make_match_header(envelope);
  if (size < shm::queue_tuning::min_bounce_bytes ||
      !shm.try_send_in_bounce_buffer(packet::eager_only, as_byte_span(header), data)) {
    if (!connection.channel.try_send_fragment(packet::eager_only, as_byte_span(header), data, 0,
                                              size)) {
      return false;
    }
    if (sizeof header + size > transport::first_line_bytes) shm.prefetch_next_send(size);
  }
  account_send(connection, envelope.context, SendProtocol::eager, size);
  return true;
}

bool Vci::try_send(const Envelope& envelope, const ConstBuffer& data) {
  const std::scoped_lock lock(*this);
  return try_send_locked(envelope, data);
}

Request& Vci::send(const Envelope& envelope, const ConstBuffer& data, ErrorHandlerOwner owner,
                   SendMode mode) {
  const std::scoped_lock lock(*this);
  if (mode == SendMode::standard && try_send_locked(envelope, data))
    return Request::get_completed();
  Request& request = Request::create(Request::Kind::send, *this, owner);
  start_send_locked(request, envelope, data, mode);
  return request;
}

Request& Vci::send_cancellable(const Envelope& envelope, const ConstBuffer& data,
                               ErrorHandlerOwner owner) {
  Request& request = Request::create(Request::Kind::send, *this, owner);
  const std::scoped_lock lock(*this);
  if (try_send_locked(envelope, data)) {
    request.match_key = {envelope.context, envelope.destination, envelope.tag};
    complete_transmitted_send(request, connections_.get_open_connection(envelope.destination));
  } else {
    start_send_locked(request, envelope, data, SendMode::standard);
  }
  return request;
}

void Vci::start_send(Request& request, const Envelope& envelope, const ConstBuffer& data,
                     SendMode mode) {
  const std::scoped_lock lock(*this);
  start_send_locked(request, envelope, data, mode);
}

SendParameters Vci::make_send_parameters(Connection& connection, Context context,
                                         const ConstBuffer& data, bool is_synchronous) {
  SendParameters parameters{.size = data.size(),
                            .is_contiguous = data.is_contiguous(),
                            .memory_kind = data.memory_kind,
                            .is_synchronous = is_synchronous,
                            .may_overdraw = is_internal(context),
                            .credits = FlowControl::get_credits(connection, context),
                            .reserved_credits = flow_control_.get_return_threshold()};
  // Starting a large send may take as long as copying it.
  if (parameters.size > transport::guaranteed_eager_bytes) watch_list_.discard_compute_time();
  if (parameters.size > engine_tuning::max_inline_eager_bytes) {
    parameters.has_bounce_buffer =
        connection.channel.get_shm().try_prepare_bounce_buffer(parameters.size);
    rendezvous_.query_single_copy_state(connection, data, parameters);
  }
  return parameters;
}

// Sends the message if its protocol completes at once, and so needs no request.
[[gnu::noinline]] bool Vci::try_send_medium(Connection& connection, const Envelope& envelope,
                                            const ConstBuffer& data) {
  const SendParameters parameters = make_send_parameters(connection, envelope.context, data, false);
  const SendProtocol protocol = select_send_protocol(connection.get_capabilities(), parameters);
  const packet::EagerFirst header{packet::make_match_header(envelope),
                                  static_cast<std::uint32_t>(parameters.size), 0};
  if (!is_copied_eagerly(protocol) || !eager_.try_send(connection, protocol, header, data)) {
    return false;
  }
  connection.channel.get_shm().prefetch_next_send(parameters.size);
  account_send(connection, envelope.context, protocol, parameters.size);
  return true;
}

void Vci::start_send_locked(Request& send, const Envelope& envelope, const ConstBuffer& data,
                            SendMode mode) {
  send.kind = Request::Kind::send;
  send.match_key = {envelope.context, envelope.destination, envelope.tag};
  send.source = envelope.source;
  send.mode = mode;
  send.set_buffer(data);
  if (has_revocations() && try_fail_revoked(send)) return;
  if (data.is_on_device()) send.set_staging(nullptr);  // of a persistent request's last round
  Connection& connection = connections_.get_connection(envelope.destination);
  if (envelope.destination == self_) {
    return self_protocol_.try_send(envelope, data, mode == SendMode::synchronous)
               ? complete_transmitted_send(send, connection)
               : self_protocol_.enqueue_send(envelope, send);
  }
  poll_for_zcopy_credits(connection, send);
  if (connection.failure) return fail_request(connection, send);
  if (connection.can_start_send(envelope.context) && try_start_protocol(connection, send)) return;
  if (send.buffer.is_on_device()) stager_.prestage_send(connection, send);
  send.send_state = Request::SendState::queued;
  connection.backlog.get_sends(envelope.context).push_back(send);
  connections_.mark_backlogged(connection);
  held_sends.add();
}

// In a burst, the credits for a zero-copy send have often arrived and are unread. An internal send
// must not poll, since its caller may be in a state in which active-message handlers cannot run.
void Vci::poll_for_zcopy_credits(Connection& connection, const Request& send) {
  const transport::ChannelCapabilities& capabilities = connection.get_capabilities();
  const Context context = send.match_key.context;
  if (send.buffer.size() > capabilities.max_zcopy_bytes || is_internal(context)) return;
  const SendParameters parameters = make_send_parameters(connection, context, send.buffer, false);
  if (is_zcopy_candidate(capabilities, parameters) &&
      select_send_protocol(capabilities, parameters) != SendProtocol::eager_zcopy) {
    connection.channel.get_network().poll(*this);
  }
}

// After it returns true, another thread may already have released `send`.
bool Vci::try_start_protocol(Connection& connection, Request& send) {
  if (send.buffer.is_on_device()) [[unlikely]] {
    if (!stager_.try_finish_staging(connection, send)) return false;
    if (send.error) {
      send.send_state = Request::SendState::failed;
      send.complete();
      return true;
    }
  }
  const bool is_synchronous = send.mode == SendMode::synchronous || is_throttled(connection, send);
  SendParameters parameters =
      make_send_parameters(connection, send.match_key.context, send.buffer, is_synchronous);
  const SendProtocol protocol = select_send_protocol(connection.get_capabilities(), parameters);
  if (try_run_protocol(connection, send, protocol, is_synchronous)) return true;
  parameters.is_channel_full = true;
  const SendProtocol fallback = select_send_protocol(connection.get_capabilities(), parameters);
  return fallback != protocol && try_run_protocol(connection, send, fallback, is_synchronous);
}

bool Vci::try_run_protocol(Connection& connection, Request& send, SendProtocol protocol,
                           bool is_synchronous) {
  const packet::MatchHeader header{send.match_key.context, send.source, send.match_key.tag};
  const Bytes size = send.buffer.size();
  send.sequence_number = connection.sent_count + 1;
  bool is_started = false;
  if (is_copied_eagerly(protocol)) {
    is_started = eager_.try_send(
        connection, protocol,
        {header, static_cast<std::uint32_t>(size), is_synchronous ? send.get_index() : 0},
        send.buffer);
  } else if (protocol == SendProtocol::eager_zcopy) {
    is_started = eager_.try_send_zcopy(connection, header, send);
  } else if (protocol != SendProtocol::blocked) {
    is_started = rendezvous_.try_send_rts(connection, header, send,
                                          protocol == SendProtocol::rendezvous_buffered);
  }
  if (!is_started) return false;
  account_send(connection, header.context, protocol, size);
  if (is_copied_eagerly(protocol)) {
    is_synchronous ? EagerProtocol::await_ack(connection, send)
                   : complete_transmitted_send(send, connection);
  }
  return true;
}

bool Vci::start_queued_sends(Connection& connection, IntrusiveList<Request>& sends) {
  bool made_progress = false;
  for (Request* send = nullptr; (send = sends.pop_front()); made_progress = true) {
    if (try_start_protocol(connection, *send)) continue;
    sends.push_front(*send);
    const Context context = send->match_key.context;
    const Bytes size = send->buffer.size();
    const Bytes min_eager_bytes = size <= transport::guaranteed_eager_bytes ? size : 0;
    if (!is_internal(context) && !FlowControl::has_credits(connection, context, min_eager_bytes)) {
      flow_control_.request_credits(connection);
    }
    break;
  }
  return made_progress;
}

bool Vci::flush_backlog() {
  return connections_.flush_backlog([&](Connection& connection) {
    bool made_progress = start_queued_sends(connection, connection.backlog.internal_sends);
    made_progress |= start_queued_sends(connection, connection.backlog.application_sends);
    return rendezvous_.stream_fragments(connection) || made_progress;
  });
}

}  // namespace dunlin
