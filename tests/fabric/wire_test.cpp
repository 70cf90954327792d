#include "transport/fabric/wire.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "base/error.hpp"
#include "transport/fabric/messaging/send_coalescer.hpp"

namespace dunlin::fabric {
namespace {

constexpr std::uint64_t key = 0x1234'5678'9abc'def0;

std::vector<std::byte> make_datagram(const std::vector<std::uint32_t>& sizes) {
  const DatagramHeader header{key, key, 3, 0, 7};
  std::vector<std::byte> bytes(sizeof header);
  std::memcpy(bytes.data(), &header, sizeof header);
  for (const std::uint32_t size : sizes) {
    const PacketHeader packet{size, 1, ControlType::none};
    const Bytes offset = bytes.size();
    bytes.resize(offset + get_packet_footprint(size));
    std::memcpy(&bytes[offset], &packet, sizeof packet);
  }
  return bytes;
}

TEST(Wire, PacketsRoundTrip) {
  const std::vector<std::uint32_t> sizes{0, 1, 8, 9, 1000};
  const std::vector<std::byte> datagram = make_datagram(sizes);
  EXPECT_EQ(validate_datagram(datagram, key).value().sequence, 7U);
  std::vector<std::uint32_t> visited_sizes;
  for_each_packet(
      datagram, [&](const PacketHeader&, auto packet) { visited_sizes.push_back(packet.size()); });
  EXPECT_EQ(visited_sizes, sizes);
}

TEST(Wire, RejectsAnotherJobsKey) { EXPECT_FALSE(validate_datagram(make_datagram({8}), key + 1)); }

TEST(Wire, RejectsEveryTruncation) {
  const std::vector<std::byte> datagram = make_datagram({100});
  for (Bytes size = 0; size < datagram.size(); ++size) {
    EXPECT_FALSE(validate_datagram(std::span(datagram).first(size), key)) << size;
  }
}

TEST(Wire, RejectsAnAddressOfAnotherVersion) {
  EndpointAddress address;
  const std::string_view bytes(reinterpret_cast<const char*>(&address), sizeof address);
  EXPECT_EQ(parse_endpoint_address(bytes).version, wire_version);
  EXPECT_THROW(parse_endpoint_address(bytes.substr(1)), Error);
  ++address.version;
  EXPECT_THROW(parse_endpoint_address(bytes), Error);
}

// A provider that takes 4 microseconds over each send.
class SendCoalescerTest : public testing::Test {
 protected:
  int count_sends(int packets, os::Nanoseconds interval) {
    int sends = 0;
    for (int i = 0; i < packets; ++i, now += interval) {
      const bool is_alone = coalescer.count_packet_and_test_alone(burst);
      if (coalescer.is_overdue(now)) {
        coalescer.record_flush(now);
      } else if (!is_alone && coalescer.try_hold_packet(burst, now)) {
        continue;
      }
      ++sends;
      now += 4 * os::microsecond;
      if (!is_alone) SendCoalescer::record_send(burst, now - 4 * os::microsecond, now);
    }
    return sends;
  }
  void poll_after(os::Nanoseconds delay) {
    now += delay;
    coalescer.record_poll();
    if (coalescer.is_holding()) coalescer.record_flush(now);
  }

  SendCoalescer coalescer;
  SendBurst burst;
  os::Nanoseconds now = os::second;
};

TEST_F(SendCoalescerTest, HoldsABurstFromItsThirdPacket) {
  EXPECT_EQ(count_sends(64, 50), 2);
  poll_after(100);
  EXPECT_EQ(count_sends(64, 50), 2);
}

TEST_F(SendCoalescerTest, SendsARepeatedBurstWithItsLastPacket) {
  for (const int sends : {2, 2, 1, 1}) {
    EXPECT_EQ(count_sends(2, 50), sends);
    poll_after(100);
  }
  EXPECT_EQ(count_sends(1, 50), 0);
  poll_after(100);
  EXPECT_EQ(count_sends(1, 50), 1);
}

TEST_F(SendCoalescerTest, HoldsNothingThatTheProviderKeepsUpWith) {
  for (int i = 0; i < 4; ++i, poll_after(100)) EXPECT_EQ(count_sends(64, 5 * os::microsecond), 64);
}

TEST_F(SendCoalescerTest, BoundsTheWaitInAnEndlessBurst) {
  EXPECT_GE(count_sends(6400, os::microsecond), 6400 / 66);
}

TEST_F(SendCoalescerTest, StopsHoldingForAProgramThatComputesAfterItsBursts) {
  EXPECT_EQ(count_sends(8, 50), 2);
  poll_after(os::millisecond);
  EXPECT_EQ(count_sends(8, 50), 8);
  poll_after(21 * os::millisecond);
  EXPECT_EQ(count_sends(8, 50), 1);
}

}  // namespace
}  // namespace dunlin::fabric
