#include <sys/mman.h>

#include <algorithm>

#include "engine/rank_pair.hpp"

namespace dunlin::test {
namespace {

using VciTest = RankPair;

TEST_F(VciTest, DeniedRingDoesNotCountTowardSendersLimit) {
  get_rank_runtime(1).get_local_self().get_control_block().incoming_ring_count =
      shm::queue_tuning::max_ring_count;
  const Data data(8);
  Data received(8);
  for (std::uint32_t i = 0; i < 2 * shm::queue_tuning::packets_before_ring; ++i) {
    send(0, 0, data);
    receive(1, 0, received);
    progress_until_idle();
  }
  EXPECT_EQ(get_rank_runtime(0).get_outgoing_ring_count(), 0U);
  EXPECT_EQ(get_rank_runtime(1).get_local_self().get_control_block().incoming_ring_count,
            shm::queue_tuning::max_ring_count);
}

// CMA cannot read write-only pages, so the buffered RTS falls back to a plain one.
TEST_F(VciTest, UnreadableBufferedRtsCountsAsOneUnexpectedMessage) {
  if (!get_rank_runtime(0).get_local_self().is_cma_allowed()) GTEST_SKIP() << "needs CMA";
  constexpr Bytes size = 64_KiB;
  const Data expected(size, std::byte{7});
  Data received(size);
  for (int i = 0; i < engine_tuning::eager_count_before_calibration; ++i) {
    receive(1, 0, received);
    send(0, 0, expected);
    progress_until_idle();
  }
  auto* write_only =
      static_cast<std::byte*>(mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::ranges::copy(expected, write_only);

  const std::uint64_t initial_count = read_counter("unexpected_messages");
  const Request& request = send(0, 1, {write_only, size});
  progress_until_idle();
  EXPECT_FALSE(request.is_complete());
  EXPECT_EQ(read_counter("unexpected_messages") - initial_count, 1U);

  std::ranges::fill(received, std::byte{0});
  receive(1, 1, received);
  progress_until_idle();
  EXPECT_TRUE(received == expected);
  munmap(write_only, size);
}

// Rank 0 learns that rank 1 has failed. Rank 1 makes no progress after that.
struct PeerFailure : RankPair {
  void fail_peer() {
    get_vci(0).handle_peer_failure(Proc{1}, {ErrorClass::proc_aborted, "rank 1 has failed"});
  }
  static bool has_failed(const Request& request) {
    return request.is_complete() && request.error &&
           request.error->error_class == ErrorClass::proc_aborted;
  }
  // Completes the requests of rank 1.
  void TearDown() override {
    get_vci(1).handle_peer_failure(Proc{0}, {ErrorClass::other, "the test has ended"});
    while (get_vci(0).progress()) {
    }
    EXPECT_TRUE(get_vci(0).is_drained());
    RankPair::TearDown();
  }

  Data small_data = Data(8);
  Data large_data = Data(1_MiB);
  Data peer_data = Data(1_MiB);
};

TEST_F(PeerFailure, FailsPostedReceivesThatNameThePeer) {
  const Request& from_peer = receive(0, 1, small_data);
  Request& from_any_source = receive(0, any_proc, 2, small_data);
  fail_peer();
  EXPECT_TRUE(get_rank_runtime(0).get_failure_state().find_process_failure(Proc{1}));
  EXPECT_TRUE(has_failed(from_peer));
  EXPECT_FALSE(from_any_source.is_complete());
  get_vci(0).cancel(from_any_source);
}

TEST_F(PeerFailure, FailsUnacknowledgedAndQueuedSends) {
  const Request& synchronous = send(0, 1, small_data, SendMode::synchronous);
  const Request& rendezvous = send(0, 2, large_data);
  const Data fragment(16_KiB);
  const Request* queued = nullptr;
  while ((queued = &send(0, 3, fragment))->is_complete()) {
  }
  fail_peer();
  EXPECT_TRUE(has_failed(synchronous));
  EXPECT_TRUE(has_failed(rendezvous));
  EXPECT_TRUE(has_failed(*queued));
}

TEST_F(PeerFailure, FailsRendezvousTransfersInBothDirections) {
  Data received(1_MiB);
  const Request& outgoing = send(0, 1, large_data);
  receive(1, 1, peer_data);
  send(1, 2, large_data);
  get_vci(1).progress();
  get_vci(0).progress();  // streams the first part of `outgoing`, and stores the peer's RTS
  const Request& incoming = receive(0, 2, received);
  ASSERT_FALSE(outgoing.is_complete() || incoming.is_complete());
  fail_peer();
  EXPECT_TRUE(has_failed(outgoing));
  EXPECT_TRUE(has_failed(incoming));
}

TEST_F(PeerFailure, KeepsArrivedEagerMessagesAndFailsLaterRequests) {
  const Data expected(8, std::byte{5});
  send(1, 1, expected);
  send(1, 2, peer_data);
  get_vci(0).progress();
  fail_peer();
  EXPECT_FALSE(receive(0, 1, small_data).error);
  EXPECT_EQ(small_data, expected);
  EXPECT_TRUE(has_failed(receive(0, 2, large_data)));
  EXPECT_TRUE(has_failed(receive(0, 3, small_data)));
  EXPECT_FALSE(
      get_vci(0).try_send({context, Proc{1}, 4, 0}, make_byte_buffer(small_data.data(), 8)));
  EXPECT_TRUE(has_failed(send(0, 4, small_data)));
}

TEST_F(PeerFailure, EndsPendingCancellation) {
  Request& request = send(0, 1, small_data);
  get_vci(0).cancel(request);
  ASSERT_FALSE(request.is_complete());
  fail_peer();
  EXPECT_TRUE(request.is_complete() && !request.status.cancelled);
}

TEST_F(PeerFailure, UnblocksFifoThatPeerLeftReserved) {
  shm::SharedSegment& segment = get_rank_runtime(0).get_local_self().get_segment();
  std::atomic<bool> is_reserving;
  ASSERT_NE(
      shm::ReceiveFifoWriter(shm::get_receive_fifo(segment, 0, 0), 1, is_reserving).reserve(100),
      nullptr);
  // A packet of another writer: rank 0's own acknowledgment of a message that it drops.
  Request& request = Request::create(Request::Kind::send, get_vci(0));
  get_vci(0).start_send(request, {context, Proc{0}, 1, 0}, {}, SendMode::synchronous);
  get_vci(0).drop_unexpected(context);
  progress_until_idle();
  EXPECT_FALSE(request.is_complete());
  fail_peer();
  for (int poll = 0; poll < 2; ++poll) get_vci(0).progress();
  EXPECT_TRUE(request.is_complete());
  request.release();
}

}  // namespace
}  // namespace dunlin::test
