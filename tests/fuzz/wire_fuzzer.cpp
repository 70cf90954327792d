// Input from other nodes: datagrams, endpoint addresses and the packed rkeys of large messages.

#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "transport/fabric/wire.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace dunlin;
  const auto* first = reinterpret_cast<const std::byte*>(data);
  const std::vector<std::byte> bytes(first, first + size);  // aligned, as a receive buffer is

  std::uint64_t key = 0;
  if (size >= sizeof key) std::memcpy(&key, data, sizeof key);
  if (fabric::validate_datagram(bytes, key)) {
    Bytes covered = sizeof(fabric::DatagramHeader);
    fabric::for_each_packet(bytes, [&](const auto& /*header*/, std::span<const std::byte> packet) {
      covered += fabric::get_packet_footprint(std::vector(packet.begin(), packet.end()).size());
    });
    if (covered != size || fabric::validate_datagram(bytes, ~key)) std::abort();
  }

  for (const fabric::Stripe& stripe : fabric::parse_packed_rkey(bytes)) {
    if (stripe.nic.name.back() != 0) std::abort();
  }
  try {
    const fabric::EndpointAddress address =
        fabric::parse_endpoint_address({reinterpret_cast<const char*>(data), size});
    if (std::strlen(address.host.data()) >= address.host.size()) std::abort();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a malformed address is rejected
  }
  return 0;
}
