// Tagged receives on the real TCP provider, from a process to itself.

#include "transport/fabric/rdma/tagged_receiver.hpp"

#include <optional>

#include "fabric/simulated_process.hpp"
#include "transport/fabric/rdma/rdma_engine.hpp"

namespace dunlin::fabric {
namespace {

class TaggedReceiverTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { transport::select_loopback_tcp(); }

  void SetUp() override {
    if (!context_.provider.is_single_stream)
      GTEST_SKIP() << "this TCP provider is asked for no tags";
    context_.endpoint_address.address = rail.get_address();
    address_table_.add_address(transport::self, context_.endpoint_address);
    Peer& peer = rail_set.get_peer(transport::self);
    peer.path.remaining_probe_count = 0;  // a probe reads from a region, and a tag names none
    tag = transfer.emplace(receiver, peer).add_stripe(rail, buffer);
  }

  void send_tagged(std::span<std::byte> data) {
    transport::Completion completion;
    rdma_.start_transfer(RdmaEngine::Opcode::tagged_send, rail_set.get_peer(transport::self).path,
                         {transport::self, {}, tag}, data, completion);
    poll_until([&] { return completion.pending_count == 0 || rail_set.has_unreported_failures(); });
  }

  void poll_until(const auto& condition) {
    while (!condition()) {
      rail_set.flush_all_paths();
      rail_set.poll_completions();
      rdma_.finish_completions();
      receiver.advance_receives();
    }
  }

 private:
  FabricContext make_context() {
    FabricContext context{.provider = select_provider(true), .address_table = address_table_};
    const std::vector<Nic>& nics = context.provider.nics;
    context.nic_order.push_back(std::ranges::find(nics, true, &Nic::is_candidate) - nics.begin());
    return context;
  }

  transport::SimulatedProcess client_{1};
  AddressTable address_table_{{}, client_};
  FabricContext context_ = make_context();

 protected:
  RailSet rail_set{std::make_shared<SharedRails>(context_), 0};
  Rail& rail = rail_set.get_primary_rail();
  TaggedReceiver receiver{rail_set};
  std::vector<std::byte> buffer = std::vector<std::byte>(100'000);
  std::optional<TaggedReceiver::Transfer> transfer;
  std::uint64_t tag = 0;

 private:
  RdmaEngine rdma_{rail_set};
};

TEST_F(TaggedReceiverTest, CallsBackOnceTheDataIsInTheBuffer) {
  std::vector<std::byte> data(buffer.size(), std::byte{7});
  transfer->on_complete = [&] { transfer.reset(); };
  send_tagged(data);
  poll_until([&] { return !transfer; });
  EXPECT_EQ(buffer, data);
}

TEST_F(TaggedReceiverTest, ADestroyedTransferCancelsItsReceives) {
  EXPECT_EQ(rail_set.get_use_count(rail), 1U);
  transfer.reset();
  poll_until([&] { return rail_set.get_use_count(rail) == 0; });
  EXPECT_FALSE(rail_set.has_unreported_failures());
}

TEST_F(TaggedReceiverTest, AShortMessageFailsItsSender) {
  std::vector<std::byte> data(buffer.size() - 1);
  send_tagged(data);
  poll_until([&] { return rail_set.has_unreported_failures(); });
  EXPECT_FALSE(transfer->is_complete());
}

}  // namespace
}  // namespace dunlin::fabric
