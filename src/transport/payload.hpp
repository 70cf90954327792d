// The layout of packets that carry a fragment of a message. A fragment that fits follows its header
// within the first cache line. A larger one starts at the second line, and is written before the
// header, since the receiver is polling the header's line.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "transport/shm/queues/ring_buffer.hpp"

namespace dunlin::transport {

using ByteSpan = std::span<const std::byte>;

// The bytes of a packet that share a cache line with the queue's own PacketHeader.
constexpr Bytes first_line_bytes = cache_line_bytes - sizeof(shm::PacketHeader);

constexpr Bytes get_fragment_offset(Bytes header_bytes, Bytes fragment_bytes) {
  return fragment_bytes > first_line_bytes - header_bytes ? first_line_bytes : header_bytes;
}

// `packet` must have at least `header_bytes`.
inline ByteSpan get_fragment(ByteSpan packet, Bytes header_bytes) {
  return packet.subspan(packet.size() > first_line_bytes ? first_line_bytes : header_bytes);
}

// Does not check the packet's size.
template <class Header>
Header load_header(const std::byte* packet) {
  Header header;
  std::memcpy(&header, packet, sizeof header);
  return header;
}

[[noreturn, gnu::cold]] void throw_truncated_packet(Proc source, Bytes size, Bytes expected_size);

template <class Header>
Header read_header(ByteSpan packet, Proc source) {
  if (packet.size() < sizeof(Header)) throw_truncated_packet(source, packet.size(), sizeof(Header));
  return load_header<Header>(packet.data());
}

struct IncomingPacket {
  ByteSpan get_fragment(Bytes header_bytes) const {
    return bounce_fragment.data() ? bounce_fragment : transport::get_fragment(bytes, header_bytes);
  }

  std::uint8_t kind;
  ByteSpan bytes;
  ByteSpan bounce_fragment{};  // set if the fragment is in a bounce buffer instead of in `bytes`
};

}  // namespace dunlin::transport
