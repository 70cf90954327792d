#include "transport/fabric/wire.hpp"

#include <cstring>

#include "base/error.hpp"

namespace dunlin::fabric {

std::optional<DatagramHeader> validate_datagram(std::span<const std::byte> datagram,
                                                std::uint64_t key) {
  DatagramHeader header{};
  if (datagram.size() <= sizeof header || datagram.size() % 8 != 0) return std::nullopt;
  std::memcpy(&header, datagram.data(), sizeof header);
  if (header.key != key) return std::nullopt;

  Bytes offset = sizeof header;
  while (offset < datagram.size()) {
    PacketHeader packet{};
    std::memcpy(&packet, &datagram[offset], sizeof packet);
    if (packet.control_type > ControlType::remainder) return std::nullopt;
    if (packet.control_type == ControlType::remainder && packet.size != sizeof(Bytes)) {
      return std::nullopt;
    }
    if (packet.control_type == ControlType::dedicated_address &&
        packet.size != sizeof(NicAddress)) {
      return std::nullopt;
    }
    offset += get_packet_footprint(packet.size);
  }
  if (offset != datagram.size()) return std::nullopt;
  return header;
}

EndpointAddress parse_endpoint_address(std::string_view bytes) {
  EndpointAddress address;
  if (bytes.size() == sizeof address) std::memcpy(&address, bytes.data(), sizeof address);
  if (bytes.size() != sizeof address || address.version != wire_version ||
      address.provider.back() != 0 || address.host.back() != 0 ||
      address.address.name.back() != 0) {
    fail(ErrorClass::other,
         "a peer's network address is malformed, or comes from another version of Dunlin");
  }
  return address;
}

std::vector<Stripe> parse_packed_rkey(std::span<const std::byte> packed_rkey) {
  const Bytes count = packed_rkey.size() / sizeof(Stripe);
  if (count == 0 || count > max_stripe_count || packed_rkey.size() % sizeof(Stripe) != 0) return {};
  std::vector<Stripe> stripes(count);
  std::memcpy(stripes.data(), packed_rkey.data(), packed_rkey.size());
  for (Stripe& stripe : stripes) stripe.nic.name.back() = 0;
  return stripes;
}

}  // namespace dunlin::fabric
