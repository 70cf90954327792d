// VCIs that share the rails of their process, and their switch to dedicated ones.

#include <array>
#include <latch>
#include <mutex>
#include <optional>
#include <random>
#include <ranges>
#include <thread>

#include "base/progress_thread.hpp"
#include "engine/rank_pair.hpp"
#include "fabric/simulated_process.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::transport {
namespace {

using fabric::tuning::max_lock_conflict_count;
using testing::ElementsAre;

class SharedRails : public ProcessPair {
 protected:
  void open_second_vcis() {
    polled_vcis.push_back(&local_second.emplace(*local_process.network, 1));
    polled_vcis.push_back(&remote_second.emplace(*remote_process.network, 1));
  }

  std::uint64_t count_further_endpoints() const {
    return test::read_counter("network_endpoints") - initial_endpoint_count_;
  }

  void deliver_all_packets() {
    poll_until([&] {
      return local_second->received_bytes == remote_second->sent_bytes &&
             remote_second->received_bytes == local_second->sent_bytes &&
             local_second->endpoint->is_drained() && remote_second->endpoint->is_drained();
    });
  }

  // Polls `vci` while another thread holds the lock of its shared rails.
  static void poll_during_conflict(SimulatedVci& vci, bool is_holder_progress_thread) {
    std::latch locked(1);
    std::latch polled(1);
    const std::jthread holder([&] {
      is_progress_thread = is_holder_progress_thread;
      const std::scoped_lock lock(vci.endpoint->get_rdma());
      locked.count_down();
      polled.wait();
    });
    locked.wait();
    vci.poll_endpoint();
    polled.count_down();
  }

  void send_with_conflicts(SimulatedVci& vci, int count, bool is_holder_progress_thread = false) {
    for (int i = 0; i < count; ++i) {
      ASSERT_TRUE(vci.try_send_packet());
      deliver_all_packets();
      poll_during_conflict(vci, is_holder_progress_thread);
    }
  }

  // Both directions of both VCIs carry packets, some with remainders, between random polls.
  void exchange_random_packets(std::mt19937& random) {
    for (int step = 0; step < 1000; ++step) {
      SimulatedVci& vci = *polled_vcis[random() % polled_vcis.size()];
      if (random() % 4 != 0) {
        vci.poll_endpoint();
      } else {
        const bool has_remainder = random() % 8 == 0 && vci.endpoint->prefers_eager();
        vci.try_send_packet(std::span(zcopy_data_).first(has_remainder ? zcopy_data_.size() : 0));
      }
    }
  }

  std::optional<SimulatedVci> local_second;
  std::optional<SimulatedVci> remote_second;

 private:
  const std::uint64_t initial_endpoint_count_ = test::read_counter("network_endpoints");
  const std::vector<std::byte> zcopy_data_ = std::vector<std::byte>(512_KiB);
};

TEST_F(SharedRails, PacketsWaitForAVciThatIsNotOpen) {
  polled_vcis.push_back(&local_second.emplace(*local_process.network, 1));
  ASSERT_TRUE(local_second->try_send_packet() && local_second->try_send_packet());
  poll_until(
      [&] { return !remote.requested_vcis.empty() && local_second->endpoint->is_drained(); });

  polled_vcis.push_back(&remote_second.emplace(*remote_process.network, 1));
  deliver_all_packets();
  EXPECT_THAT(remote.requested_vcis, ElementsAre(1));
  EXPECT_THAT(remote.received_numbers, ElementsAre(0));
  EXPECT_THAT(remote_second->received_numbers, ElementsAre(0, 1));
  EXPECT_EQ(count_further_endpoints(), 0U);
}

TEST_F(SharedRails, OnlyConflictsOfApplicationThreadsWithTrafficOpenAnEndpoint) {
  open_second_vcis();
  for (int i = 0; i < max_lock_conflict_count; ++i) poll_during_conflict(*local_second, false);
  send_with_conflicts(*local_second, max_lock_conflict_count, true);
  send_with_conflicts(*local_second, max_lock_conflict_count - 1);
  local_second->poll_endpoint();
  EXPECT_EQ(count_further_endpoints(), 0U);

  send_with_conflicts(*local_second, 1);
  local_second->poll_endpoint();
  EXPECT_EQ(count_further_endpoints(), 1U);
}

TEST_F(SharedRails, OrderHoldsWhileEachEndSwitches) {
  open_second_vcis();
  std::mt19937 random(1);
  for (SimulatedVci* vci : {&*local_second, &*remote_second}) {
    exchange_random_packets(random);
    send_with_conflicts(*vci, max_lock_conflict_count);
    exchange_random_packets(random);
  }
  deliver_all_packets();
  poll_until([&] {
    return local.received_bytes == remote.sent_bytes && remote.received_bytes == local.sent_bytes &&
           local.endpoint->is_drained() && remote.endpoint->is_drained();
  });
  EXPECT_EQ(count_further_endpoints(), 2U);
  for (const SimulatedVci* vci : polled_vcis) {
    EXPECT_TRUE(std::ranges::equal(vci->received_numbers,
                                   std::views::iota(0, int(vci->received_numbers.size()))));
    EXPECT_THAT(vci->failure_messages, testing::IsEmpty());
  }
}

TEST_F(SharedRails, DedicatedRailsNeedNoSharedLock) {
  open_second_vcis();
  for (SimulatedVci* vci : {&*local_second, &*remote_second}) {
    send_with_conflicts(*vci, max_lock_conflict_count);
  }
  const auto exchange_packets = [&] {
    for (SimulatedVci* vci : {&*local_second, &*remote_second, &*local_second, &*remote_second}) {
      ASSERT_TRUE(vci->try_send_packet());
      deliver_all_packets();
    }
  };
  exchange_packets();
  exchange_packets();

  polled_vcis = {&*local_second, &*remote_second};
  const std::scoped_lock local_lock(local.endpoint->get_rdma());
  const std::scoped_lock remote_lock(remote.endpoint->get_rdma());
  std::jthread(exchange_packets).join();
}

TEST_F(SharedRails, AWindowStaysAccessibleAfterTheSwitch) {
  open_second_vcis();
  std::array<std::byte, 8> window{std::byte{7}};
  const auto region =
      remote_second->endpoint->get_rdma().register_memory(window.data(), window.size());
  for (SimulatedVci* vci : {&*remote_second, &*local_second}) {
    send_with_conflicts(*vci, max_lock_conflict_count + 2);
  }
  polled_vcis = {&*local_second, &*remote_second};
  std::array<std::byte, 8> result{};
  Completion completion;
  local_second->endpoint->get_rdma().start_read(
      {peer, region->get_key(), reinterpret_cast<std::uint64_t>(window.data())}, result,
      completion);
  poll_until([&] { return completion.pending_count == 0; });
  EXPECT_EQ(result, window);
}

}  // namespace
}  // namespace dunlin::transport
