// The RTS/CTS handshake, and the pipelined copy method.

#include "engine/protocol/rendezvous.hpp"

#include "base/counters.hpp"
#include "base/selection_observer.hpp"
#include "engine/protocol/cancel.hpp"
#include "engine/runtime.hpp"
#include "memory/unpack_fragment.hpp"

namespace dunlin {
namespace {

using SendState = Request::SendState;
using transport::read_header;

Counter streamed_bytes("streamed_bytes", "Bytes of rendezvous messages received as packets");
Counter direct_bytes("direct_bytes",
                     "Bytes of rendezvous messages received by single copy or RDMA");

std::string_view get_copy_method_name(const RendezvousState& receive) {
  if (receive.received_bytes > 0)
    return receive.request.buffer.is_on_device() ? "pinned_pipeline" : "pipelined";
  if (receive.peer_view) return "device_ipc";
  if (receive.chunk_counter) return "single_copy";
  return receive.registration ? "rdma_write" : "rdma_read";
}

}  // namespace

RendezvousState::RendezvousState(Request& request, Connection& connection)
    : request(request), connection(connection) {
  ++connection.reference_count;
}

RendezvousState::~RendezvousState() {
  move_to(nullptr);
  --connection.reference_count;
}

RendezvousProtocol::RendezvousProtocol(Runtime& runtime, ConnectionTable& connections,
                                       FlowControl& flow_control, Matcher& matcher,
                                       CancelProtocol& cancel, DeviceStager& stager)
    : runtime_(runtime),
      connections_(connections),
      flow_control_(flow_control),
      matcher_(matcher),
      cancel_(cancel),
      stager_(stager),
      is_oversubscribed_(runtime.is_oversubscribed()),
      is_large_node_(runtime.get_local_self().get_segment().get_rank_count() >
                     engine_tuning::max_small_node_rank_count) {}

bool RendezvousProtocol::try_send_rts(Connection& connection, packet::MatchHeader header,
                                      Request& send, bool is_buffered) {
  const packet::Rts rts{header, send.buffer.size(), send.get_index()};
  const packet::Kind kind = is_buffered ? packet::rts_buffered : packet::rts;
  const transport::ChannelCapabilities& capabilities = connection.get_capabilities();
  auto state = std::make_unique<RendezvousState>(send, connection);
  bool is_sent = false;
  if (send.buffer.is_contiguous() && capabilities.has_single_copy) {
    is_sent = try_send_single_copy_rts(*state, kind, rts);
  } else if (send.buffer.is_contiguous() && capabilities.has_rdma) {
    is_sent = try_send_rdma_rts(*state, rts);
  } else if (send.buffer.is_on_device() && send.get_staging()->exported_view) {
    is_sent = try_send_device_rts(*state, rts);
  } else {
    is_sent = connection.channel.try_send_packet(kind, as_byte_span(rts));
  }
  if (!is_sent) return false;
  if (is_buffered) connection.rendezvous.budget.record_rendezvous(rts.size);
  send.rendezvous = state.release();
  send.send_state = SendState::rts_sent;
  connection.active_requests.push_back(send);
  return true;
}

void RendezvousProtocol::handle_rts(Connection& connection, ByteSpan packet) {
  const auto rts = read_header<packet::Rts>(packet, connection.peer);
  Request* receive = matcher_.match_message(connection, rts.match_header, rts.size);
  if (!receive) return enqueue_rts(connection, packet);
  flow_control_.return_credits(connection, rts.match_header.context, 0);
  accept_rts(connection, packet, *receive, true);
}

void RendezvousProtocol::enqueue_rts(Connection& connection, ByteSpan packet) {
  const auto rts = transport::load_header<packet::Rts>(packet.data());
  auto& message =
      UnexpectedMessage::create(UnexpectedMessage::Protocol::rendezvous, packet.size(), rts.send);
  std::memcpy(message.get_body(), packet.data(), packet.size());
  matcher_.enqueue_unexpected(message, connection, rts.match_header, rts.size);
}

void RendezvousProtocol::deliver_unexpected(UnexpectedMessage& message, Request& receive) {
  if (message.connection->failure) return fail_request(*message.connection, receive);
  accept_rts(*message.connection, {message.get_body(), message.body_size}, receive, false);
}

void RendezvousProtocol::accept_rts(Connection& connection, ByteSpan packet, Request& receive,
                                    bool was_posted) {
  const packet::RequestId send = transport::load_header<packet::Rts>(packet.data()).send;
  if (receive.status.bytes == 0) {
    connections_.send_packet(connection, packet::send_ack, as_byte_span(send));
    return receive.complete();
  }
  RendezvousState& state = *(receive.rendezvous = new RendezvousState(receive, connection));
  state.size = receive.status.bytes;
  state.peer_request = send;
  connection.active_requests.push_back(receive);

  const ByteSpan handle = packet.subspan(sizeof(packet::Rts));
  if (handle.size() == sizeof(packet::DeviceSource) &&
      connection.get_capabilities().has_single_copy) {
    return accept_device_copy(state, read_header<packet::DeviceSource>(handle, connection.peer));
  }
  if (handle.empty() || !receive.buffer.is_contiguous()) return request_pipelined_copy(state);
  if (connection.get_capabilities().has_single_copy) {
    return accept_single_copy(state,
                              read_header<packet::SingleCopySource>(handle, connection.peer));
  }
  const auto source = read_header<packet::RdmaSource>(handle, connection.peer);
  accept_rdma(state, source, handle.subspan(sizeof source), was_posted);
}

packet::Cts RendezvousProtocol::make_cts(const RendezvousState& state) {
  return {state.peer_request, state.request.get_index(), state.size};
}

void RendezvousProtocol::request_pipelined_copy(RendezvousState& state) {
  connections_.send_packet(state.connection, packet::cts, as_byte_span(make_cts(state)));
}

void RendezvousProtocol::handle_cts(Connection& connection, ByteSpan packet) {
  const auto cts = read_header<packet::Cts>(packet, connection.peer);
  const ByteSpan handle = packet.subspan(sizeof cts);
  Request& send = get_active_request(connection, cts.send, Request::Kind::send);
  const bool is_exported = send.buffer.is_on_device() && send.get_staging()->exported_view;
  if (!send.is_rendezvous() || cts.size > send.buffer.size() ||
      (!handle.empty() && !send.buffer.is_contiguous() && !is_exported)) {
    fail(ErrorClass::intern,
         "protocol error: CTS from process {} for {} bytes does not match an RTS of request {}",
         to_index(connection.peer), cts.size, cts.send);
  }
  RendezvousState& state = *send.rendezvous;
  send.send_state = SendState::transferring;
  state.size = cts.size;
  state.peer_request = cts.receive;

  if (send.buffer.is_on_device()) {
    return handle.empty() ? start_pipelined_copy(state)
                          : handle_device_cts(
                                state, read_header<device::ExportedView>(handle, connection.peer));
  }
  // A CTS with no handle withdraws the receiver's preferences for later messages.
  if (connection.get_capabilities().has_single_copy) {
    return handle_single_copy_cts(
        state, handle.empty()
                   ? packet::SingleCopyDestination{}
                   : read_header<packet::SingleCopyDestination>(handle, connection.peer));
  }
  if (handle.empty()) return handle_rdma_cts(state, {}, {});
  const auto destination = read_header<packet::RdmaDestination>(handle, connection.peer);
  handle_rdma_cts(state, destination, handle.subspan(sizeof destination));
}

void RendezvousProtocol::start_pipelined_copy(RendezvousState& state) {
  state.pipeline.total_bytes = state.size;
  state.move_to(&state.connection.rendezvous.streams);
  connections_.mark_backlogged(state.connection);
}

bool RendezvousProtocol::stream_fragments(Connection& connection) {
  const IntrusiveList<RendezvousState>& streams = connection.rendezvous.streams;
  if (streams.empty()) return false;
  connection.channel.prepare_streaming();
  Bytes sent_bytes = 0;
  while (!streams.empty() && sent_bytes < engine_tuning::max_streamed_bytes_per_poll) {
    RendezvousState& state = *streams.front();
    const packet::RendezvousData header{state.peer_request, state.pipeline.sent_bytes};
    ConstBuffer data = state.request.buffer;
    if (data.is_on_device()) {
      data = stager_.get_send_chunk(state.request, header.offset, state.size);
      state.pipeline.total_bytes = data.size();
      if (data.size() == 0) {
        if (state.request.error) finish_send(state.request);
        break;
      }
    }
    if (!connection.channel.try_send_next_fragment(packet::rendezvous_data, as_byte_span(header),
                                                   data, state.pipeline)) {
      break;
    }
    sent_bytes += state.pipeline.sent_bytes - header.offset;
    if (state.pipeline.sent_bytes == state.size) finish_send(state.request);
  }
  return sent_bytes > 0;
}

void RendezvousProtocol::handle_rendezvous_data(Connection& connection,
                                                const packet::RendezvousData& header,
                                                ByteSpan fragment) {
  Request& receive = get_active_request(connection, header.receive, Request::Kind::receive);
  RendezvousState* state = receive.rendezvous;
  if (!state || header.offset != state->received_bytes ||
      fragment.size() > state->size - state->received_bytes) {
    fail(ErrorClass::intern,
         "protocol error: fragment from process {} with offset {} and size {} does not match a CTS",
         to_index(connection.peer), header.offset, fragment.size());
  }
  state->move_to(nullptr);
  if (is_progress_thread) state->start_time = 0;
  const os::Nanoseconds copy_start_time =
      is_oversubscribed_ && state->start_time ? os::get_monotonic_time() : 0;
  receive.buffer.is_on_device() ? stager_.write_fragment(receive, header.offset, fragment)
                                : unpack_fragment(receive.buffer, header.offset, fragment);
  if (copy_start_time) {
    state->copy_duration +=
        (os::get_monotonic_time() - copy_start_time) * engine_tuning::pipelined_cost_percent / 100;
  }
  state->received_bytes += fragment.size();
  if (state->received_bytes == state->size) finish_receive(receive);
}

// For the end that has moved the last byte of a single-copy or RDMA transfer.
void RendezvousProtocol::finish_transfer(RendezvousState& state, ByteSpan fin_payload) {
  const bool is_sender = state.request.kind == Request::Kind::send;
  connections_.send_packet(state.connection, is_sender ? packet::write_fin : packet::send_ack,
                           as_byte_span(state.peer_request), fin_payload);
  is_sender ? finish_send(state.request) : finish_receive(state.request);
}

void RendezvousProtocol::handle_write_fin(Connection& connection, ByteSpan packet) {
  const auto id = read_header<packet::RequestId>(packet, connection.peer);
  Request& receive = get_active_request(connection, id, Request::Kind::receive);
  const RendezvousState* state = receive.rendezvous;
  const ByteSpan payload = packet.subspan(sizeof id);
  if (!state || payload.size() > (state->registration ? state->size : 0)) {
    fail(ErrorClass::intern,
         "protocol error: FIN from process {} with {} payload bytes does not match a CTS",
         to_index(connection.peer), payload.size());
  }
  copy_bytes(receive.buffer.data() + state->size - payload.size(), payload.data(), payload.size());
  const auto finish = [this, &receive] { finish_receive(receive); };
  if (!state->registration || !state->registration->try_await_data(finish)) finish();
}

void RendezvousProtocol::finish_send(Request& send) {
  destroy_state(send);
  // An RTS that is acknowledged with no CTS may have been buffered, so it can still be cancelled.
  if (send.send_state == SendState::rts_sent) send.send_state = SendState::sent;
  cancel_.complete_send(send);
}

void RendezvousProtocol::finish_receive(Request& receive) {
  const RendezvousState& state = *receive.rendezvous;
  (state.received_bytes > 0 ? streamed_bytes : direct_bytes).add(state.size);
  record_rendezvous_method(get_copy_method_name(state), state.size);
  record_duration(state);
  destroy_state(receive);
  receive.buffer.is_on_device() ? stager_.finish_receive(receive) : receive.complete();
}

void RendezvousProtocol::fail_transfer(Request& request) {
  if (request.rendezvous->is_operation_in_flight) return;
  const Connection& connection = request.rendezvous->connection;
  destroy_state(request);
  fail_request(connection, request);
}

void RendezvousProtocol::destroy_state(Request& request) {
  const std::unique_ptr<RendezvousState> state(request.rendezvous);
  state->connection.active_requests.remove(request);
  if (state->chunk_counter && request.kind == Request::Kind::send) {
    state->chunk_counter->advance_generation();
    free_counters_.push_back(state->chunk_counter);
  }
}

}  // namespace dunlin
