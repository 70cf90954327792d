// The RDMA method. One end registers its buffer: the sender with its RTS, or else the receiver with
// its CTS. The other end reads or writes the data, and then sends an ACK or a FIN.
//
// A sender that has to wait for the CTS fills that round trip with the first bytes of the message,
// if its last RTS found a receive posted. A receiver that has none drops them.

#include <algorithm>

#include "engine/protocol/rendezvous.hpp"

namespace dunlin {

struct RendezvousProtocol::RdmaCompletion : transport::Completion, Pooled {
  RendezvousProtocol& protocol;
  RendezvousState& state;
  ByteSpan fin_payload;
};

void RendezvousProtocol::set_nic_policy(Context base_context, const transport::NicPolicy& policy) {
  if (policy == transport::NicPolicy{}) {
    nic_policies_.erase(base_context);
  } else {
    nic_policies_.insert_or_assign(base_context, policy);
  }
}

transport::NicPolicy RendezvousProtocol::get_nic_policy(const Request& request) const {
  const MatchKey& key = request.match_key;
  const auto entry = nic_policies_.find(key.context - key.context % contexts_per_owner);
  transport::NicPolicy policy =
      entry == nic_policies_.end() ? transport::NicPolicy{} : entry->second;
  policy.envelope_hash = key.context / contexts_per_owner + to_index(key.peer) + key.tag;
  return policy;
}

bool RendezvousProtocol::try_send_rdma_rts(RendezvousState& state, const packet::Rts& rts) {
  Connection& connection = state.connection;
  const ByteSpan data(state.request.buffer.data(), rts.size);
  state.registration =
      connection.channel.get_network().register_send_buffer(data, get_nic_policy(state.request));

  if (!state.registration && connection.rendezvous.peer_accepts_rts_payload) {
    state.rts_payload_bytes =
        std::min({engine_tuning::max_rts_payload_bytes,
                  connection.get_capabilities().max_packet_bytes, data.size() / 2});
  }
  if (!connection.channel.try_send_packet(
          packet::rts, as_byte_span(packet::RdmaRts{rts, {state.rts_payload_bytes}}),
          state.registration ? state.registration->get_packed_rkey() : ByteSpan{})) {
    return false;
  }
  if (state.rts_payload_bytes > 0) {
    connections_.send_packet(connection, packet::rts_payload, data.first(state.rts_payload_bytes));
  }
  return true;
}

void RendezvousProtocol::accept_rdma(RendezvousState& state, packet::RdmaSource source,
                                     ByteSpan packed_rkey, bool was_posted) {
  if (!packed_rkey.empty()) return start_rdma(state, packed_rkey, 0);
  Connection& connection = state.connection;
  const std::span<std::byte> buffer(state.request.buffer.data(), state.size);
  const bool accepts_payload = was_posted && source.rts_payload_bytes < buffer.size();
  const Bytes payload_bytes = accepts_payload ? source.rts_payload_bytes : 0;
  state.registration = connection.channel.get_network().register_receive_buffer(
      connection.peer, buffer.subspan(payload_bytes), get_nic_policy(state.request));
  if (!state.registration) return request_pipelined_copy(state);
  if (payload_bytes > 0) connection.rendezvous.rts_payload_buffer = buffer.first(payload_bytes);
  connections_.send_packet(connection, packet::cts,
                           as_byte_span(packet::RdmaCts{make_cts(state), {accepts_payload}}),
                           state.registration->get_packed_rkey());
}

void RendezvousProtocol::handle_rts_payload(Connection& connection, ByteSpan payload) {
  const std::span<std::byte> buffer = std::exchange(connection.rendezvous.rts_payload_buffer, {});
  copy_bytes(buffer.data(), payload.data(), std::min(buffer.size(), payload.size()));
}

void RendezvousProtocol::handle_rdma_cts(RendezvousState& state,
                                         packet::RdmaDestination destination,
                                         ByteSpan packed_rkey) {
  state.connection.rendezvous.peer_accepts_rts_payload = destination.accepts_rts_payload;
  if (packed_rkey.empty()) return start_pipelined_copy(state);
  start_rdma(state, packed_rkey, destination.accepts_rts_payload ? state.rts_payload_bytes : 0);
}

// Transfers the message from `offset` on.
void RendezvousProtocol::start_rdma(RendezvousState& state, ByteSpan packed_rkey, Bytes offset) {
  const Proc peer = state.connection.peer;
  if (offset >= state.size) {
    fail(ErrorClass::intern,
         "protocol error: CTS from process {} accepts {} bytes; expected more than {}",
         to_index(peer), state.size, offset);
  }
  auto* completion = new RdmaCompletion{{}, {}, *this, state};
  completion->on_complete = [](transport::Completion& base) {
    const std::unique_ptr<RdmaCompletion> finished(&static_cast<RdmaCompletion&>(base));
    RendezvousState& transfer = finished->state;
    transfer.is_operation_in_flight = false;
    if (transfer.connection.failure) return finished->protocol.fail_transfer(transfer.request);
    finished->protocol.finish_transfer(transfer, finished->fin_payload);
  };
  state.is_operation_in_flight = true;
  transport::NetworkEndpoint& network = state.connection.channel.get_network();
  const std::span<std::byte> data(state.request.buffer.data() + offset, state.size - offset);
  if (state.request.kind == Request::Kind::send) {
    completion->fin_payload = network.rdma_write(peer, packed_rkey, data, *completion);
  } else {
    network.rdma_read(peer, packed_rkey, data, *completion);
  }
}

}  // namespace dunlin
