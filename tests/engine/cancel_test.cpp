// A cancelled send is either dropped or received, under every protocol.
#include <unistd.h>

#include <array>
#include <csignal>
#include <random>

#include "engine/p2p_support.hpp"

namespace dunlin::test {
namespace {

using StartFunction = int (*)(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

struct SendVariant {
  const char* name;
  StartFunction start_send;
  bool is_persistent;
};

constexpr SendVariant send_variants[] = {
    {"Isend", MPI_Isend, false},          {"Ibsend", MPI_Ibsend, false},
    {"Issend", MPI_Issend, false},        {"Send_init", MPI_Send_init, true},
    {"Bsend_init", MPI_Bsend_init, true}, {"Ssend_init", MPI_Ssend_init, true}};

constexpr int tag = 9;

// One message to the next rank.
class Send {
 public:
  Send(const SendVariant& variant, int size, int seed) : data_(make_test_data(size, seed)) {
    EXPECT_OK(variant.start_send(data_.data(), size, MPI_BYTE, get_next_rank(), tag, MPI_COMM_WORLD,
                                 &request_));
    if (variant.is_persistent) MPI_Start(&request_);
  }

  void cancel() { EXPECT_OK(MPI_Cancel(&request_)); }

  bool wait_and_test_cancelled() {
    MPI_Status status;
    EXPECT_OK(MPI_Wait(&request_, &status));
    if (request_ != MPI_REQUEST_NULL) MPI_Request_free(&request_);
    int cancelled = 0;
    EXPECT_OK(MPI_Test_cancelled(&status, &cancelled));
    return cancelled != 0;
  }

 private:
  std::vector<std::uint8_t> data_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

bool receive_and_verify(int size, int seed) {
  std::vector<std::uint8_t> received(size);
  MPI_Status status;
  EXPECT_OK(
      MPI_Recv(received.data(), size, MPI_BYTE, get_previous_rank(), tag, MPI_COMM_WORLD, &status));
  return get_count(status) == size && received == make_test_data(size, seed);
}

struct Cancel : testing::Test {
  Cancel() { MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0); }

  void TearDown() override {
    void* buffer = nullptr;
    int size = 0;
    MPI_Buffer_detach(&buffer, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    int found = 1;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT_FALSE(found);
    MPI_Barrier(MPI_COMM_WORLD);
  }
};

TEST_F(Cancel, CancelsOnlyOneOfIdenticalMessages) {
  for (const SendVariant& variant : send_variants) {
    for (const int size : boundary_sizes) {
      SCOPED_TRACE(testing::Message() << variant.name << " of " << size);
      std::array sends{Send(variant, size, 0), Send(variant, size, 1), Send(variant, size, 2)};
      sends[1].cancel();
      sends[1].cancel();
      EXPECT_TRUE(sends[1].wait_and_test_cancelled());
      MPI_Barrier(MPI_COMM_WORLD);
      EXPECT_TRUE(receive_and_verify(size, 0) && receive_and_verify(size, 2));
      EXPECT_FALSE(sends[0].wait_and_test_cancelled() || sends[2].wait_and_test_cancelled());
    }
  }
}

TEST_F(Cancel, FailsForReceivedMessage) {
  for (const SendVariant& variant : send_variants) {
    for (const int size : boundary_sizes) {
      SCOPED_TRACE(testing::Message() << variant.name << " of " << size);
      std::array sends{Send(variant, size, 0), Send(variant, size, 1)};
      EXPECT_TRUE(receive_and_verify(size, 0));
      MPI_Barrier(MPI_COMM_WORLD);
      sends[0].cancel();
      EXPECT_FALSE(sends[0].wait_and_test_cancelled());
      EXPECT_TRUE(receive_and_verify(size, 1));
      EXPECT_FALSE(sends[1].wait_and_test_cancelled());
    }
  }
}

TEST_F(Cancel, RaceWithReceiveHasExactlyOneOutcome) {
  std::mt19937 shared_random(7);
  std::mt19937 local_random(get_world_rank());
  for (int round = 0; round < 300; ++round) {
    const int size = boundary_sizes[shared_random() % (std::size(boundary_sizes) - 1)];
    Send send(send_variants[local_random() % std::size(send_variants)], size, round);
    MPI_Message message = MPI_MESSAGE_NULL;
    int matched = 0;
    const auto probe_randomly = [&] {
      for (auto probe_count = local_random() % 3; probe_count > 0 && !matched; --probe_count) {
        MPI_Improbe(get_previous_rank(), tag, MPI_COMM_WORLD, &matched, &message,
                    MPI_STATUS_IGNORE);
      }
    };
    probe_randomly();
    send.cancel();
    probe_randomly();
    std::vector<std::uint8_t> received(size);
    if (matched) MPI_Mrecv(received.data(), size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    int cancelled = send.wait_and_test_cancelled();
    MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, get_next_rank(), 0, get_previous_rank(), 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ASSERT_NE(cancelled, matched) << "round " << round << ", " << size << " bytes";
    EXPECT_TRUE(!matched || received == make_test_data(size, round));
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// The receiver is outside MPI until the sender's wait has returned.
TEST_F(Cancel, WaitIsLocal) {
  if (get_world_size() == 1) GTEST_SKIP() << "needs a second process";
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  MPI_Barrier(MPI_COMM_WORLD);
  if (get_world_rank() == 0) {
    for (const SendVariant& variant :
         {send_variants[0], send_variants[2], send_variants[3], send_variants[5]}) {
      for (const int size : {8, 20'000, 1 << 20}) {
        Send send(variant, size, 0);
        send.cancel();
        EXPECT_TRUE(send.wait_and_test_cancelled()) << variant.name << ", " << size << " bytes";
      }
    }
    kill(pid, SIGRTMIN);
  } else if (int signal = 0; get_world_rank() == 1) {
    sigwait(&signals, &signal);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace dunlin::test
