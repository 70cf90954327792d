// Threads that share a communicator, a request, a datatype, a window or a file.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

constexpr int thread_count = 4;
constexpr int round_count = 60;

template <class Function>
void run_on_threads(Function function, int count = thread_count) {
  std::vector<std::jthread> workers;
  workers.reserve(count);
  for (int thread = 0; thread < count; ++thread) workers.emplace_back(function, thread);
}

int get_next_rank() { return (get_world_rank() + 1) % get_world_size(); }
int get_previous_rank() { return (get_world_rank() + get_world_size() - 1) % get_world_size(); }
// Small, eager in fragments, and rendezvous.
int get_message_length(int round) { return std::array{1, 50, 3000, 40000}[round % 4]; }

TEST(Sharing, EachThreadsMessagesKeepTheirOrder) {
  run_on_threads([](int tag) {
    for (int round = 0; round < round_count; ++round) {
      const int length = get_message_length(round + tag);
      std::vector<int> data(length, round * thread_count + tag + get_world_rank());
      EXPECT_OK(MPI_Sendrecv_replace(data.data(), length, MPI_INT, get_next_rank(), tag,
                                     get_previous_rank(), tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      EXPECT_TRUE(data ==
                  std::vector<int>(length, round * thread_count + tag + get_previous_rank()));
    }
  });
}

TEST(Sharing, MatchedProbesGiveEachMessageToOneThread) {
  MPI_Comm_attach_buffer(MPI_COMM_WORLD, MPI_BUFFER_AUTOMATIC, 0);
  std::array<std::atomic<int>, static_cast<std::size_t>(thread_count) * round_count>
      receive_counts{};
  run_on_threads([&](int thread) {
    for (int round = 0; round < round_count; ++round) {
      const int message_index = thread * round_count + round;
      std::vector<int> data(get_message_length(message_index), message_index);
      EXPECT_OK(MPI_Bsend(data.data(), get_message_length(message_index), MPI_INT, get_next_rank(),
                          message_index, MPI_COMM_WORLD));
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      EXPECT_OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status));
      data.resize(get_message_length(status.MPI_TAG));
      EXPECT_OK(
          MPI_Mrecv(data.data(), get_message_length(status.MPI_TAG), MPI_INT, &message, &status));
      ++receive_counts.at(data.back());
    }
  });
  for (const auto& receive_count : receive_counts) EXPECT_EQ(receive_count, 1);
  void* buffer = nullptr;
  int size = 0;
  MPI_Comm_detach_buffer(MPI_COMM_WORLD, &buffer, &size);
}

// Each thread starts operations on its own VCI and exits, and one thread completes them all.
TEST(Sharing, RequestsOutliveTheirThreadsAndVcisNeedNoOwner) {
  std::array<MPI_Comm, thread_count> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  const std::vector<int> send_data(100000, get_world_rank());
  std::vector<std::vector<int>> received(thread_count, std::vector<int>(send_data.size(), -1));
  std::array<int, thread_count> sums{};
  std::array<std::array<MPI_Request, 3>, thread_count> requests{};
  run_on_threads([&](int thread) {
    sums[thread] = thread;
    MPI_Issend(send_data.data(), 100000, MPI_INT, get_next_rank(), 0, comms[thread],
               requests[thread].data());
    MPI_Irecv(received[thread].data(), 100000, MPI_INT, get_previous_rank(), 0, comms[thread],
              &requests[thread][1]);
    MPI_Iallreduce(MPI_IN_PLACE, &sums[thread], 1, MPI_INT, MPI_SUM, comms[thread],
                   &requests[thread][2]);
  });
  // The ranks wait in different orders, so each must progress the VCIs that it is not waiting on.
  for (int i = 0; i < thread_count; ++i) {
    const int thread = (i + get_world_rank()) % thread_count;
    EXPECT_OK(MPI_Waitall(3, requests[thread].data(), MPI_STATUSES_IGNORE));
    EXPECT_EQ(received[thread].back(), get_previous_rank());
    EXPECT_EQ(sums[thread], thread * get_world_size());
  }
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST(Sharing, AnotherThreadWakesSleepingWaiter) {
  std::array<MPI_Request, 3> requests{};
  int received = 0;
  MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, requests.data());
  MPI_Irecv(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
  MPI_Grequest_start([](void*, MPI_Status*) { return MPI_SUCCESS; },
                     [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; },
                     nullptr, &requests[2]);
  const std::jthread other([copies = requests]() mutable {
    const int sent = 42;
    usleep(20000);
    MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    usleep(20000);
    MPI_Cancel(&copies[1]);
    usleep(20000);
    MPI_Grequest_complete(copies[2]);
  });
  std::array<MPI_Status, 3> statuses{};
  EXPECT_OK(MPI_Waitall(3, requests.data(), statuses.data()));
  int cancelled = 0;
  MPI_Test_cancelled(&statuses[1], &cancelled);
  EXPECT_TRUE(cancelled);
  EXPECT_EQ(received, 42);
}

TEST(Sharing, ThreadsBuildOnOneDatatypeAndOneGroup) {
  MPI_Datatype strided_type = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 1, 2, MPI_INT, &strided_type);
  MPI_Type_commit(&strided_type);
  MPI_Group world_group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world_group);
  run_on_threads([&](int thread) {
    for (int round = 0; round < 10; ++round) {
      MPI_Comm comm = MPI_COMM_NULL;
      EXPECT_OK(MPI_Comm_create_group(MPI_COMM_WORLD, world_group, thread, &comm));
      MPI_Datatype doubled_type = MPI_DATATYPE_NULL;
      MPI_Type_contiguous(2, strided_type, &doubled_type);
      MPI_Type_commit(&doubled_type);
      std::array<int, 14> send_data{};
      std::ranges::iota(send_data, 0);
      std::array<int, 8> received{};
      EXPECT_OK(MPI_Sendrecv(send_data.data(), 1, doubled_type, get_next_rank(), 0, received.data(),
                             8, MPI_INT, get_previous_rank(), 0, comm, MPI_STATUS_IGNORE));
      EXPECT_EQ(received, (std::array{0, 2, 4, 6, 7, 9, 11, 13}));
      MPI_Type_free(&doubled_type);
      MPI_Comm_free(&comm);
    }
  });
  MPI_Group_free(&world_group);
  MPI_Type_free(&strided_type);
}

TEST(Sharing, EachThreadGetsItsOwnErrorMessage) {
  run_on_threads([](int thread) {
    for (int round = 0; round < round_count; ++round) {
      const int rank = 1000 * (thread + 1) + round;
      const int code = MPI_Send(nullptr, 0, MPI_INT, rank, 0, MPI_COMM_WORLD);
      EXPECT_CLASS(code, MPI_ERR_RANK);
      const std::string message = get_error_message(code);
      EXPECT_NE(message.find(std::to_string(rank)), std::string::npos) << message;
    }
  });
}

TEST(Sharing, AtomicsOnOneWindowLoseNoUpdate) {
  int counter = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_lock_all(0, window);
  std::atomic<int> sum_of_tickets = 0;
  run_on_threads([&](int /*thread*/) {
    for (int round = 0; round < round_count; ++round) {
      const int one = 1;
      int ticket = 0;
      EXPECT_OK(MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, window));
      EXPECT_OK(MPI_Win_flush(0, window));
      sum_of_tickets += ticket;
    }
  });
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  int sum = sum_of_tickets;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const int tickets = get_world_size() * thread_count * round_count;
  EXPECT_EQ(sum, tickets * (tickets - 1) / 2);
}

TEST(Sharing, ThreadsAppendToOneFile) {
  const std::string path = testing::TempDir() + "sharing." + std::to_string(getpid());
  MPI_File file = MPI_FILE_NULL;
  EXPECT_OK(MPI_File_open(MPI_COMM_SELF, path.c_str(),
                          MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                          &file));
  run_on_threads([&](int thread) {
    for (int message_index = thread * round_count; message_index < (thread + 1) * round_count;
         ++message_index) {
      EXPECT_OK(MPI_File_write_shared(file, &message_index, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
  });
  std::vector<int> numbers(static_cast<std::size_t>(thread_count) * round_count);
  EXPECT_OK(MPI_File_read_at(file, 0, numbers.data(), thread_count * round_count, MPI_INT,
                             MPI_STATUS_IGNORE));
  std::ranges::sort(numbers);
  for (int i = 0; i < thread_count * round_count; ++i) EXPECT_EQ(numbers[i], i);
  MPI_File_close(&file);
}

}  // namespace
}  // namespace dunlin::test
