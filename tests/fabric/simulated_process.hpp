// Two single-rank jobs in one process, connected over loopback TCP.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "boot/job.hpp"
#include "transport/network.hpp"

namespace dunlin::transport {

constexpr Proc self{0};
constexpr Proc peer{1};

inline void select_loopback_tcp() {
  setenv("FI_PROVIDER", "tcp", 1);
  setenv("DUNLIN_RANKS_PER_NODE", "1", 1);  // restricts the provider to loopback
  check_settings();
}

// One VCI's endpoint, and what it has reported. Each packet starts with a number.
class SimulatedVci final : public PacketSink {
 public:
  SimulatedVci(Network& network, int vci_index) : endpoint(network.open_endpoint(vci_index)) {}

  void handle_packet(Proc /*source*/, std::uint8_t /*kind*/,
                     std::span<const std::byte> packet) override {
    std::memcpy(&received_numbers.emplace_back(), packet.data(), sizeof(int));
    received_bytes += packet.size();
  }
  std::byte* get_remainder_buffer(Proc /*source*/, Bytes /*size*/) override { return nullptr; }
  void handle_remainder(Proc /*source*/, std::span<const std::byte> remainder) override {
    received_bytes += remainder.size();
  }
  void request_endpoint(int vci_index) override { requested_vcis.push_back(vci_index); }
  void handle_peer_failure(Proc failed_peer, const Error& error) override {
    EXPECT_EQ(failed_peer, peer);
    EXPECT_EQ(error.error_class, ErrorClass::proc_failed);
    failure_messages.push_back(error.message);
  }

  // Sends the next number, followed by `data` without a copy.
  bool try_send_packet(std::span<const std::byte> data = {}) {
    std::byte* packet = endpoint->reserve_packet(
        peer,
        data.empty() ? sizeof(int) : endpoint->get_zcopy_packet_bytes(sizeof(int), data.size()));
    if (!packet) return false;
    std::memcpy(packet, &sent_count, sizeof(int));
    data.empty() ? endpoint->commit_packet(peer, 0, sizeof(int))
                 : endpoint->commit_zcopy_packet(peer, 0, sizeof(int), data, zcopy_completion_);
    ++sent_count;
    sent_bytes += sizeof(int) + data.size();
    return true;
  }
  void poll_endpoint() {
    if (endpoint) endpoint->poll(*this);
  }

  std::unique_ptr<NetworkEndpoint> endpoint;
  int sent_count = 0;
  Bytes sent_bytes = 0;
  Bytes received_bytes = 0;
  std::vector<int> received_numbers;
  std::vector<int> requested_vcis;
  std::vector<std::string> failure_messages;

 private:
  Completion zcopy_completion_;
};

class SimulatedProcess final : public NetworkClient {
 public:
  explicit SimulatedProcess(std::uint64_t job_key) : placement_{.key = job_key} {}

  Rank get_rank_in_job(Proc /*proc*/) const override { return 0; }

 private:
  const boot::Placement placement_;

 public:
  const std::unique_ptr<Network> network = create_network(placement_, *this);
};

// VCI 0 of both processes, after `local` has sent one packet.
class ProcessPair : public testing::Test {
 protected:
  static void SetUpTestSuite() { select_loopback_tcp(); }

  void SetUp() override {
    local_process.network->add_address(peer, remote_process.network->get_address(self));
    remote_process.network->add_address(peer, local_process.network->get_address(self));
    ASSERT_TRUE(local.try_send_packet());
    poll_until([&] { return !remote.received_numbers.empty() && local.endpoint->is_drained(); });
  }

  void poll_until(const auto& condition) {
    while (!condition()) {
      for (SimulatedVci* vci : polled_vcis) vci->poll_endpoint();
    }
  }

  SimulatedProcess local_process{1};
  SimulatedProcess remote_process{2};
  SimulatedVci local{*local_process.network, 0};
  SimulatedVci remote{*remote_process.network, 0};
  std::vector<SimulatedVci*> polled_vcis{&local, &remote};
};

}  // namespace dunlin::transport
