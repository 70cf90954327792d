#include "part/network/stream_table.hpp"

#include <cstring>

#include "part/network/stream_receiver.hpp"
#include "part/network/stream_sender.hpp"

namespace dunlin::part {

void StreamTable::handle_active_message(Vci& vci, Proc source, std::span<const std::byte> bytes) {
  Packet packet;
  if (bytes.size() < sizeof packet) return;
  std::memcpy(&packet, bytes.data(), sizeof packet);
  const Key key{source, packet.id};
  if (packet.kind == Packet::Kind::cts || packet.kind == Packet::Kind::size_mismatch ||
      packet.kind == Packet::Kind::abort) {
    if (const auto found = senders.find(key); found != senders.end()) {
      found->second->handle_packet(packet);
    } else if (packet.kind == Packet::Kind::abort) {
      send_packet(vci, source, {.kind = Packet::Kind::abort_ack, .id = packet.id});
    }
  } else if (const auto found = receivers.find(key); found != receivers.end()) {
    found->second->handle_packet(packet, bytes.subspan(sizeof packet));
  }
}

}  // namespace dunlin::part
