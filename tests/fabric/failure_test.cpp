// How an endpoint reports a peer that has terminated.

#include <array>

#include "fabric/simulated_process.hpp"

namespace dunlin::transport {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class NetworkFailure : public ProcessPair {
 protected:
  std::array<std::byte, 256> buffer{};
  Completion completion;
};

TEST_F(NetworkFailure, IsReportedOnceAndFailsLaterOperations) {
  remote.endpoint.reset();
  poll_until([&] { return !local.failure_messages.empty(); });

  ASSERT_TRUE(local.try_send_packet());
  local.endpoint->get_rdma().start_read({peer, {}, 0}, buffer, completion);
  poll_until([&] { return local.endpoint->is_drained(); });
  EXPECT_EQ(completion.pending_count, 0U);
  EXPECT_EQ(completion.status, CompletionStatus::peer_failed);
  EXPECT_THAT(local.failure_messages,
              ElementsAre(HasSubstr("cannot reach rank 0 of a connected job")));
}

TEST_F(NetworkFailure, AMalformedRemoteKeyIsReportedByThePoll) {
  local.endpoint->rdma_read(peer, std::span(buffer).first(3), buffer, completion);
  EXPECT_TRUE(local.failure_messages.empty());
  EXPECT_FALSE(local.endpoint->is_drained());

  poll_until([&] { return completion.pending_count == 0; });
  EXPECT_EQ(completion.status, CompletionStatus::peer_failed);
  EXPECT_THAT(local.failure_messages, ElementsAre(HasSubstr("malformed remote key")));
}

TEST_F(NetworkFailure, IsNotReportedAfterADisconnect) {
  std::array<std::byte, 256> remote_data{std::byte{7}};
  auto registration = remote.endpoint->register_send_buffer(remote_data, {.preferred_nic = 0});
  ASSERT_TRUE(registration);
  local.endpoint->rdma_read(peer, registration->get_packed_rkey(), buffer, completion);
  poll_until([&] { return completion.pending_count == 0; });
  EXPECT_EQ(completion.status, CompletionStatus::success);
  EXPECT_EQ(buffer, remote_data);
  registration.reset();

  poll_until([&] { return remote.endpoint->disconnect_peers(); });
  remote.endpoint.reset();
  poll_until([&] { return local.endpoint->has_terminated(peer); });
  EXPECT_TRUE(local.failure_messages.empty());
}

}  // namespace
}  // namespace dunlin::transport

// The TCP provider of libfabric 1.17 does not free its own copies of an endpoint's fi_info.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libfabric.so";
}
