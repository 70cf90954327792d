// The wire format between nodes. A datagram is a header and one or more packets, each padded to 8
// bytes. All nodes have one byte order, or else their keys do not match.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/types.hpp"
#include "transport/rdma_endpoint.hpp"

namespace dunlin::fabric {

// Changes with any layout here or in the engine's packets.
constexpr std::uint32_t wire_version = 5;

struct DatagramHeader {
  std::uint64_t key;  // of the receiver's job
  std::uint64_t source_job;
  Rank source_rank : 29;
  std::uint32_t vci_index : 3;  // at both ends
  std::uint32_t sequence;       // counts the datagrams from one VCI to another, over any rails
};

// Control packets between endpoints. A `dedicated_address` holds the NicAddress at which its sender
// prefers to receive. A `remainder` is the last in its datagram, and holds the size of the previous
// packet's remainder. Its chunks take the next sequence numbers, as tagged messages without a
// header. Its `kind` is 1 if they are sent to the dedicated address.
enum class ControlType : std::uint8_t {
  none,
  ping,
  pong,
  disconnect_request,
  disconnect_ack,
  dedicated_address,
  remainder
};

// The tag that replaces the header of a remainder's chunk.
constexpr std::uint64_t make_remainder_tag(const DatagramHeader& header) {
  return header.key + 2 * header.source_job +
         (std::uint64_t{header.vci_index} << 61 |
          static_cast<std::uint64_t>(header.source_rank) << 32 | header.sequence);
}

struct PacketHeader {
  std::uint32_t size;
  std::uint8_t kind;
  ControlType control_type;
  std::uint16_t unused = 0;
};

constexpr Bytes get_packet_footprint(Bytes size) {
  return sizeof(PacketHeader) + round_up(size, 8);
}

constexpr Bytes min_datagram_bytes = 16_KiB + 256;
// The kernel moves a stream in units of a little more than this, and a short one costs as much.
constexpr Bytes stream_unit_bytes = 127_KiB / 2;
// A longer send would keep its socket locked, and the kernel from acting on acknowledgements.
constexpr Bytes stream_chunk_bytes = 6 * stream_unit_bytes;
constexpr Bytes max_atomic_bytes = 1_KiB;  // longer ones are split

// Empty unless `datagram` has `key` and its packets fill it exactly.
std::optional<DatagramHeader> validate_datagram(std::span<const std::byte> datagram,
                                                std::uint64_t key);

// The VCI that `datagram` is for. Empty unless it has `key`.
inline std::optional<int> find_vci_index(std::span<const std::byte> datagram, std::uint64_t key) {
  DatagramHeader header{};
  if (datagram.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, datagram.data(), sizeof header);
  return header.key == key ? std::optional(int{header.vci_index}) : std::nullopt;
}

// Calls `visit(header, payload)` for each packet of a datagram that has been validated.
template <class Visit>
void for_each_packet(std::span<const std::byte> datagram, Visit visit) {
  for (Bytes offset = sizeof(DatagramHeader); offset < datagram.size();) {
    const auto& header = *reinterpret_cast<const PacketHeader*>(&datagram[offset]);
    visit(header, datagram.subspan(offset + sizeof header, header.size));
    offset += get_packet_footprint(header.size);
  }
}

// The address of an endpoint on one NIC.
struct NicAddress {
  std::uint64_t network = 0;
  std::array<char, 72> name{};  // in the provider's format; null-terminated

  auto operator<=>(const NicAddress&) const = default;
};

// What a process publishes. Its strings are null-terminated.
struct EndpointAddress {
  std::uint32_t version = wire_version;
  Rank rank = 0;
  std::uint64_t job = 0;
  std::array<char, 32> provider{};
  std::array<char, 64> host{};
  NicAddress address;  // of its shared primary rail
};

// Throws unless `bytes` is an EndpointAddress of this wire version.
EndpointAddress parse_endpoint_address(std::string_view bytes);

// A rendezvous buffer's registration on one NIC. A packed rkey is an array of these.
struct Stripe {
  std::uint64_t address;  // of the message's first byte
  transport::RemoteKey key;
  NicAddress nic;
};
constexpr Bytes max_stripe_count = 8;

// Empty if `packed_rkey` is malformed.
std::vector<Stripe> parse_packed_rkey(std::span<const std::byte> packed_rkey);

}  // namespace dunlin::fabric
