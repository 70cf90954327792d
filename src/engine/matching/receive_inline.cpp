// Receives and probes that read a ring directly. While no receive is posted and no unexpected
// message can match, the next packet in the ring is the one that matching would find. A receive
// then needs no request, and a probe leaves the message in the ring, where its receive is cheapest.

#include <mutex>

#include "engine/vci.hpp"

namespace dunlin {
namespace {

using transport::load_header;

bool is_match(packet::MatchHeader header, MatchKey key) {
  return header.context == key.context && (header.tag == key.tag || key.tag == any_tag);
}

// Empty unless `incoming` is the first packet of a message.
std::optional<Bytes> get_message_size(const transport::IncomingPacket& incoming) {
  switch (incoming.kind) {
    case packet::eager_only:
      return incoming.get_fragment(sizeof(packet::MatchHeader)).size();
    case packet::eager_first:
      return load_header<packet::EagerFirst>(incoming.bytes.data()).size;
    case packet::rts:
    case packet::rts_buffered:
      return Bytes{load_header<packet::Rts>(incoming.bytes.data()).size};
    default:
      return std::nullopt;
  }
}

}  // namespace

[[gnu::always_inline]] inline Vci::PeekedPacket Vci::peek_ring(Proc source, SpinMode spin_mode) {
  if (!hooks_.empty() || matcher_.has_posted() || connections_.has_backlog() ||
      ++peek_count_ % engine_tuning::inline_receives_per_poll == 0) {
    return {};
  }
  const Bytes max_spin_count = is_oversubscribed_ || spin_mode == SpinMode::never
                                   ? 0
                                   : engine_tuning::max_inline_receive_spin_count;
  if (source == any_proc) return peek_any_ring(max_spin_count);

  Connection& connection = connections_.get_connection(source);
  shm::ShmChannel& channel = connection.channel.get_shm();
  if (!channel.has_incoming_ring() || connection.matching.unexpected_count > 0) return {};
  return {&connection, channel.peek(max_spin_count)};
}

// The senders are served round-robin. One stays first until its peeked message has been received:
// applications expect a wildcard receive to match the message that a wildcard probe reported.
[[gnu::noinline]] Vci::PeekedPacket Vci::peek_any_ring(Bytes max_spin_count) {
  shm::ShmEndpoint& shm = connections_.get_shm_endpoint();
  const shm::ShmChannel* first = shm.get_first_ring_channel();
  if (!first || connections_.find_network_endpoint() || !matcher_.get_unexpected_queue().empty()) {
    return {};
  }
  const bool is_first_unreceived =
      connections_.get_open_connection(first->get_peer()).matching.received_count + 1 ==
      peeked_sequence_number_;
  shm::ShmChannel* channel = shm.find_ready_ring(is_first_unreceived, max_spin_count);
  if (!channel) return {};
  Connection& connection = connections_.get_open_connection(channel->get_peer());
  peeked_sequence_number_ = connection.matching.received_count + 1;
  return {&connection, channel->peek()};
}

[[gnu::flatten]] bool Vci::try_receive(MatchKey key, const Buffer& buffer, Status& status) {
  const std::scoped_lock lock(*this);
  was_polled_.store(true, std::memory_order_relaxed);
  if (is_revoked(key.context)) return false;
  const auto [connection, packet_header] = peek_ring(key.peer, SpinMode::briefly);
  if (!packet_header) return false;
  shm::ShmChannel& channel = connection->channel.get_shm();
  channel.prefetch_reply();
  const transport::IncomingPacket incoming = channel.decode_packet(*packet_header);
  if (incoming.kind != packet::eager_only) return false;
  const auto header = load_header<packet::MatchHeader>(incoming.bytes.data());
  const transport::ByteSpan data = incoming.get_fragment(sizeof header);
  const Bytes size = data.size();
  if (!is_match(header, key) || size > buffer.size()) return false;
  unpack_fragment(buffer, 0, data);
  status = {header.source, header.tag, size};
  channel.pop(*packet_header);
  ++connection->matching.received_count;
  flow_control_.return_credits(*connection, header.context, size);
  return true;
}

std::optional<Status> Vci::probe(const MatchKey& key, SpinMode spin_mode) {
  const std::scoped_lock lock(*this);
  if (const UnexpectedMessage* message = probe_unexpected(key)) return message->get_status();
  const auto [connection, packet_header] = peek_ring(key.peer, spin_mode);
  if (!packet_header) return std::nullopt;
  shm::ShmChannel& channel = connection->channel.get_shm();
  channel.prefetch_reply();
  const transport::IncomingPacket incoming = channel.decode_packet(*packet_header);
  const std::optional<Bytes> size = get_message_size(incoming);
  if (!size) return std::nullopt;
  const auto header = load_header<packet::MatchHeader>(incoming.bytes.data());
  if (!is_match(header, key)) return std::nullopt;
  return Status{header.source, header.tag, *size};
}

}  // namespace dunlin
