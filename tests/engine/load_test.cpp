// Many messages at once: more than the rings hold, and more than the credits allow.

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <random>

#include "engine/p2p_support.hpp"

namespace dunlin::test {
namespace {

TEST(Load, RandomSizesFromAllRanksArriveInOrder) {
  constexpr int messages_per_rank = 150;
  const auto get_size = [](int source, int message_index) {
    std::minstd_rand random(source * 1000 + message_index + 1);
    random.discard(3);
    return static_cast<int>(random() % (1U << random() % 21));
  };
  std::vector<std::vector<std::uint8_t>> sent;
  std::vector<MPI_Request> requests;
  for (int message_index = 0; message_index < messages_per_rank; ++message_index) {
    const auto& send_data =
        sent.emplace_back(make_test_data(get_size(get_world_rank(), message_index), message_index));
    for (int destination = 0; destination < get_world_size(); ++destination) {
      (message_index % 7 ? MPI_Isend : MPI_Issend)(
          send_data.data(), static_cast<int>(send_data.size()), MPI_BYTE, destination,
          message_index, MPI_COMM_WORLD, &requests.emplace_back());
    }
  }
  std::vector<int> probe_status(get_world_size());
  std::vector<std::uint8_t> received(1 << 20);
  for (int i = 0; i < messages_per_rank * get_world_size(); ++i) {
    MPI_Status status;
    MPI_Recv(received.data(), 1 << 20, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
             &status);
    const int message_index = probe_status[status.MPI_SOURCE]++;
    const auto expected = make_test_data(get_size(status.MPI_SOURCE, message_index), message_index);
    EXPECT_EQ(status.MPI_TAG, message_index);
    EXPECT_EQ(get_count(status), expected.size());
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), received.begin()));
  }
  EXPECT_OK(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
}

// More messages go one way than the other, so that bounce buffers run out, accumulate and return.
TEST(Load, UnevenExchangesOfMediumMessagesArriveIntact) {
  std::mt19937 random(5);
  for (int round = 0; round < 40; ++round) {
    const bool is_forward = get_world_rank() % 2 == round / 10 % 2;
    const bool is_previous_forward = get_previous_rank() % 2 == round / 10 % 2;
    const int long_count = 1 + static_cast<int>(random() % 50);
    const int size = 900 + static_cast<int>(random() % (round % 4 ? 8'000 : 20'000));
    std::vector<std::vector<std::uint8_t>> messages(is_forward ? long_count : 3);
    std::vector<MPI_Request> requests;
    for (int seed = round; auto& message : messages) {
      message = make_test_data(size, seed++);
      EXPECT_OK(MPI_Isend(message.data(), size, MPI_BYTE, get_next_rank(), 0, MPI_COMM_WORLD,
                          &requests.emplace_back()));
    }
    std::vector<std::uint8_t> received(size);
    for (int index = 0; index < (is_previous_forward ? long_count : 3); ++index) {
      EXPECT_OK(MPI_Recv(received.data(), size, MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE));
      EXPECT_TRUE(received == make_test_data(size, round + index)) << round << ", " << index;
    }
    EXPECT_OK(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  }
}

// With enough ranks, some of the rings wrap around early.
TEST(Load, WildcardReceiveMatchesProbedMessage) {
  constexpr int message_count = 200;
  // The tag is the message's index among its sender's messages.
  const auto get_size = [](int source, int tag) {
    return boundary_sizes[(source + tag) % (std::size(boundary_sizes) - 1)] / (tag % 3 ? 64 : 1);
  };
  for (int tag = 0; get_world_rank() > 0 && tag < message_count; ++tag) {
    const auto send_data = make_test_data(get_size(get_world_rank(), tag), tag);
    MPI_Send(send_data.data(), static_cast<int>(send_data.size()), MPI_BYTE, 0, tag,
             MPI_COMM_WORLD);
  }
  std::vector<int> next_tags(get_world_size());
  for (int i = 0; get_world_rank() == 0 && i < message_count * (get_world_size() - 1); ++i) {
    MPI_Status probe_status;
    MPI_Status receive_status;
    for (int found = 0; i % 2 && !found;) {
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &probe_status);
    }
    if (i % 4 != 1) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &probe_status);
    EXPECT_EQ(probe_status.MPI_TAG, next_tags[probe_status.MPI_SOURCE]++);
    EXPECT_EQ(get_count(probe_status), get_size(probe_status.MPI_SOURCE, probe_status.MPI_TAG));
    std::vector<std::uint8_t> received(get_count(probe_status));
    EXPECT_OK(MPI_Recv(received.data(), get_count(probe_status), MPI_BYTE, MPI_ANY_SOURCE,
                       MPI_ANY_TAG, MPI_COMM_WORLD, &receive_status));
    EXPECT_TRUE(receive_status.MPI_SOURCE == probe_status.MPI_SOURCE &&
                received == make_test_data(received.size(), probe_status.MPI_TAG));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(Load, RoundsOfShortMessagesReachAllRanks) {
  std::minstd_rand random(1);
  for (int round = 0; round < 400; ++round) {
    const int size = static_cast<int>(random() % (round % 50 == 49 ? 100'000 : 2'000));
    const auto send_data = make_test_data(size, round);
    std::vector<std::uint8_t> received(size);
    for (int distance = 1; distance < get_world_size(); ++distance) {
      MPI_Sendrecv(send_data.data(), size, MPI_BYTE,
                   (get_world_rank() + distance) % get_world_size(), 0, received.data(), size,
                   MPI_BYTE, (get_world_rank() + get_world_size() - distance) % get_world_size(), 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      ASSERT_TRUE(received == send_data) << round;
    }
  }
}

// The standard lets this deadlock, but programs do it.
TEST(Load, AllRanksExceedCreditsBeforeReceiving) {
  constexpr int message_count = 700;
  std::array<int, 2000> message{};
  for (; message[0] < message_count; ++message[0]) {
    MPI_Send(message.data(), message.size(), MPI_INT, get_next_rank(), 0, MPI_COMM_WORLD);
  }
  for (int i = 0; i < message_count; ++i) {
    MPI_Recv(message.data(), message.size(), MPI_INT, get_previous_rank(), 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    ASSERT_EQ(message[0], i);
  }
}

// Likewise. After the first messages, the sender uses buffered rendezvous for some.
TEST(Load, MediumSendsCompleteBeforeReceivesArePosted) {
  constexpr int size = 50'000;
  for (int round = 0; round < 200; ++round) {
    const auto send_data = make_test_data(size, round);
    std::vector<std::uint8_t> received(size);
    MPI_Request receive = MPI_REQUEST_NULL;
    const auto post_receive = [&] {
      MPI_Irecv(received.data(), size, MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD, &receive);
    };
    if (round % 3 == 0) post_receive();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(send_data.data(), size, MPI_BYTE, get_next_rank(), 0, MPI_COMM_WORLD);
    if (round % 3 != 0) post_receive();
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    ASSERT_TRUE(received == send_data) << round;
  }
}

TEST(Load, MessagesOfSeveralPacketsQueueBehindAFullTransport) {
  constexpr int message_count = 40;
  const auto get_size = [](int message_index) { return 130'040 + message_index * 6'700; };
  std::vector<std::vector<std::uint8_t>> sent(message_count);
  std::vector<MPI_Request> requests(message_count);
  for (int i = 0; i < message_count; ++i) sent[i] = make_test_data(get_size(i), i);
  for (int i = 0; i < message_count; ++i) {
    MPI_Isend(sent[i].data(), get_size(i), MPI_BYTE, get_next_rank(), 0, MPI_COMM_WORLD,
              &requests[i]);
  }
  for (int i = 0; i < message_count; ++i) {
    std::vector<std::uint8_t> received(get_size(i));
    MPI_Recv(received.data(), get_size(i), MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    EXPECT_TRUE(received == sent[i]) << i;
  }
  EXPECT_OK(MPI_Waitall(message_count, requests.data(), MPI_STATUSES_IGNORE));
}

TEST(Load, ReceiveMatchesMessageBehindLongBacklog) {
  constexpr int message_count = 50000;
  std::vector<int> values(message_count + 1);
  std::vector<MPI_Request> requests(message_count + 1);
  for (int i = 0; i <= message_count; ++i) {
    values[i] = i;
    MPI_Isend(&values[i], 1, MPI_INT, get_next_rank(), i, MPI_COMM_WORLD, &requests[i]);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = message_count; i >= 0; --i) {
    int message_index = -1;
    MPI_Recv(&message_index, 1, MPI_INT, i % 2 ? get_previous_rank() : MPI_ANY_SOURCE, i,
             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ASSERT_EQ(message_index, i);
  }
  EXPECT_OK(MPI_Waitall(message_count + 1, requests.data(), MPI_STATUSES_IGNORE));
}

// CMA cannot read write-only pages, although the CPU can.
TEST(Load, FallsBackToPipelineWhenCmaFails) {
  constexpr int size = 1 << 20;
  const auto expected = make_test_data(size, 8);
  void* send_data = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(send_data, expected.data(), size);
  for (int round = 0; round < 12; ++round) {
    std::vector<std::uint8_t> received(size);
    EXPECT_OK(MPI_Sendrecv(send_data, size, MPI_BYTE, get_next_rank(), 0, received.data(), size,
                           MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    EXPECT_TRUE(received == expected);
  }
  munmap(send_data, size);
}

}  // namespace
}  // namespace dunlin::test
