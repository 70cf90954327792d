// Every rank sends to the next and receives from the one before, which may be itself.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "support/mpi_test.hpp"
#include "support/test_memory.hpp"

namespace dunlin::test {
namespace {

using testing::HasSubstr;

int get_next_rank() { return (get_world_rank() + 1) % get_world_size(); }
int get_previous_rank() { return (get_world_rank() + get_world_size() - 1) % get_world_size(); }

int get_expected_value(int source, int round, int index) { return index * 31 + round * 7 + source; }

// A partitioned send or receive of ints that are `stride` apart.
class TestRequest {
 public:
  enum Role { send, receive };

  TestRequest(Role role, int partitions, int partition_length, int stride = 1, int tag = 0,
              MPI_Comm comm = MPI_COMM_WORLD)
      : partitions_(partitions),
        partition_length_(partition_length),
        stride_(stride),
        data_(static_cast<std::size_t>(partitions) * partition_length * stride, padding_value),
        mirror_(data_) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_INT, 0, static_cast<MPI_Aint>(stride * sizeof(int)), &type);
    MPI_Type_commit(&type);
    EXPECT_OK(role == send
                  ? MPI_Psend_init(mirror_.data(), partitions, partition_length, type,
                                   get_next_rank(), tag, comm, MPI_INFO_NULL, &request)
                  : MPI_Precv_init(mirror_.data(), partitions, partition_length, type,
                                   get_previous_rank(), tag, comm, MPI_INFO_NULL, &request));
    MPI_Type_free(&type);
  }
  TestRequest(const TestRequest&) = delete;
  TestRequest& operator=(const TestRequest&) = delete;
  ~TestRequest() { EXPECT_OK(MPI_Request_free(&request)); }

  void start() { EXPECT_OK(MPI_Start(&request)); }
  int wait(MPI_Status* status = MPI_STATUS_IGNORE) { return MPI_Wait(&request, status); }

  void fill_partition(int partition, int round) {
    const int rank = get_world_rank();
    for (int i = partition * partition_length_; i < (partition + 1) * partition_length_; ++i) {
      data_[static_cast<std::size_t>(i) * stride_] = get_expected_value(rank, round, i);
    }
    mirror_.upload(partition * get_partition_bytes(), get_partition_bytes());
  }
  void mark_ready(int partition, int round) {
    fill_partition(partition, round);
    EXPECT_OK(MPI_Pready(partition, request));
  }
  void mark_all_ready(int round) {
    for (int partition = 0; partition < partitions_; ++partition) fill_partition(partition, round);
    EXPECT_OK(MPI_Pready_range(0, partitions_ - 1, request));
  }

  bool has_arrived(int partition) const {
    int flag = 0;
    EXPECT_OK(MPI_Parrived(request, partition, &flag));
    return flag != 0;
  }
  void wait_for_partition(int partition) const {
    while (!has_arrived(partition)) std::this_thread::yield();
  }
  bool has_expected_data(int partition, int round) const {
    const int source = get_previous_rank();
    mirror_.download(partition * get_partition_bytes(), get_partition_bytes());
    for (int i = partition * partition_length_; i < (partition + 1) * partition_length_; ++i) {
      const int* element = &data_[static_cast<std::size_t>(i) * stride_];
      if (*element != get_expected_value(source, round, i) ||
          (stride_ > 1 && element[1] != padding_value)) {
        return false;
      }
    }
    return true;
  }
  bool has_all_expected_data(int round) const {
    int partition = 0;
    while (partition < partitions_ && has_expected_data(partition, round)) ++partition;
    return partition == partitions_;
  }

  MPI_Request request = MPI_REQUEST_NULL;

 private:
  static constexpr int padding_value = -1;

  std::size_t get_partition_bytes() const { return sizeof(int) * partition_length_ * stride_; }

  int partitions_;
  int partition_length_;
  int stride_;
  std::vector<int> data_;
  Mirror mirror_;
};

void finish_round(TestRequest& send_request, TestRequest& receive_request, int round) {
  EXPECT_OK(receive_request.wait());
  EXPECT_OK(send_request.wait());
  EXPECT_TRUE(receive_request.has_all_expected_data(round)) << "round " << round;
}

TEST(Partitioned, FirstPartitionArrivesBeforeTheSecondIsMarked) {
  for (const int unit : {0, 1, 1000, 50000}) {
    TestRequest send_request(TestRequest::send, 7, 8 * unit);
    TestRequest receive_request(TestRequest::receive, 8, 7 * unit);
    for (int round = 0; round < 2; ++round) {
      receive_request.start();
      send_request.start();
      send_request.mark_ready(0, round);
      receive_request.wait_for_partition(0);
      EXPECT_TRUE(receive_request.has_expected_data(0, round));
      EXPECT_FALSE(receive_request.has_arrived(1));
      MPI_Barrier(MPI_COMM_WORLD);
      for (int partition = 1; partition < 7; ++partition) send_request.mark_ready(partition, round);
      finish_round(send_request, receive_request, round);
    }
  }
}

// The sender learns of the arrival through memory, and calls no MPI function until then.
TEST(Partitioned, PartitionArrivesWithoutSenderProgress) {
  if (get_world_size() != 2) return;
  std::array<int, 2> file{getpid(), memfd_create("arrived", 0)};
  const int own_file = file[1];
  ASSERT_EQ(ftruncate(own_file, sizeof(int)), 0);
  MPI_Bcast(file.data(), 2, MPI_INT, 0, MPI_COMM_WORLD);
  std::FILE* shared = std::fopen(
      ("/proc/" + std::to_string(file[0]) + "/fd/" + std::to_string(file[1])).c_str(), "r+");
  ASSERT_NE(shared, nullptr);
  auto* acknowledged = static_cast<std::atomic<int>*>(
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(shared), 0));

  for (const int partition_length : {2, 5000, 800000}) {
    TestRequest request(get_world_rank() == 0 ? TestRequest::send : TestRequest::receive, 3,
                        partition_length);
    for (int round = 0; round < 3; ++round) {
      request.start();
      if (get_world_rank() == 0) {
        request.mark_ready(1, round);
        while (*acknowledged != partition_length + round) std::this_thread::yield();
        request.mark_ready(0, round);
        request.mark_ready(2, round);
      } else {
        request.wait_for_partition(1);
        EXPECT_TRUE(request.has_expected_data(1, round));
        *acknowledged = partition_length + round;
      }
      EXPECT_OK(request.wait());
    }
  }
  munmap(acknowledged, sizeof(int));
  std::fclose(shared);
  close(own_file);
}

// Marks these partitions ready with a random mix of MPI_Pready, its range form and its list form.
void mark_with_random_calls(TestRequest& send_request, const std::vector<int>& partitions,
                            int round, unsigned seed) {
  std::mt19937 random(seed);
  for (std::size_t offset = 0; offset < partitions.size();) {
    const std::size_t max_count =
        std::min<std::size_t>(1 + random() % 5, partitions.size() - offset);
    const unsigned form = random() % 3;
    std::size_t count = form == 0 ? max_count : 1;
    while (form == 1 && count < max_count &&
           partitions[offset + count] == partitions[offset] + static_cast<int>(count)) {
      ++count;
    }
    for (std::size_t i = 0; i < count; ++i) {
      send_request.fill_partition(partitions[offset + i], round);
    }
    EXPECT_OK(form == 0   ? MPI_Pready_list(static_cast<int>(count), &partitions[offset],
                                            send_request.request)
              : form == 1 ? MPI_Pready_range(partitions[offset], partitions[offset + count - 1],
                                             send_request.request)
                          : MPI_Pready(partitions[offset], send_request.request));
    offset += count;
  }
}

TEST(Partitioned, RandomCountsOrdersTypesThreadsAndRestarts) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick_up_to = [&](int max_count) {
      return 1 + static_cast<int>(random() % max_count);
    };
    const int sent = pick_up_to(seed % 3 ? 12 : 300);
    const int received = pick_up_to(seed % 4 ? 12 : 100);
    // Totals from a few bytes to past the limits of staging and of one stream.
    const int total =
        seed % 10 == 9 ? (seed == 19 ? 4300000 : 2300000) : pick_up_to(1 << (seed % 10 * 2));
    const int unit = std::max(1, total / (sent * received));
    const int threads = pick_up_to(3);
    TestRequest send_request(TestRequest::send, sent, received * unit, seed % 4 == 2 ? 2 : 1);
    TestRequest receive_request(TestRequest::receive, received, sent * unit, seed % 7 == 5 ? 3 : 1);

    for (int round = 0; round < (total > 100000 ? 2 : 5); ++round) {
      std::vector<int> order(sent);
      std::ranges::iota(order, 0);
      if (pick_up_to(2) == 1) std::shuffle(order.begin(), order.end(), random);
      send_request.start();
      std::vector<std::jthread> workers;
      for (int thread_index = 0; thread_index < threads; ++thread_index) {
        const std::vector<int> partitions(order.begin() + sent * thread_index / threads,
                                          order.begin() + sent * (thread_index + 1) / threads);
        workers.emplace_back(mark_with_random_calls, std::ref(send_request), partitions, round,
                             random());
      }
      receive_request.start();
      for (int thread_index = 0; thread_index < threads; ++thread_index) {
        workers.emplace_back([&receive_request, round, partition = pick_up_to(received) - 1] {
          receive_request.wait_for_partition(partition);
          EXPECT_TRUE(receive_request.has_expected_data(partition, round));
        });
      }
      EXPECT_OK(send_request.wait());
      workers.clear();
      finish_round(send_request, receive_request, round);
    }
  }
}

// The receiver follows closely, falls behind and catches up, at other points in each round.
TEST(Partitioned, LargeMessagesSurviveAReceiverOfChangingSpeed) {
  std::mt19937 random(3);
  for (const int partition_count : {11, 700}) {
    const int partition_length = 1'000'003 / partition_count;
    TestRequest send_request(TestRequest::send, partition_count, partition_length);
    TestRequest receive_request(TestRequest::receive, partition_count, partition_length);
    for (int round = 0; round < 4; ++round) {
      receive_request.start();
      send_request.start();
      const auto pause_begin = static_cast<int>(random() % partition_count);
      const int pause_end = pause_begin + round * partition_count / 4;
      for (int partition = 0; partition < partition_count; ++partition) {
        send_request.mark_ready(partition, round);
        const bool is_paused = partition >= pause_begin && partition < pause_end;
        if (!is_paused && random() % partition_count < 20)
          receive_request.wait_for_partition(partition);
      }
      finish_round(send_request, receive_request, round);
    }
  }
}

TEST(Partitioned, ASenderThatRunsAheadOverwritesNothing) {
  for (const int partition_length : {3, 20000, 400000}) {
    TestRequest send_request(TestRequest::send, 4, partition_length);
    TestRequest receive_request(TestRequest::receive, 2, 2 * partition_length);
    const int rounds = partition_length < 10 ? 600 : 4;  // the 8-bit round tags wrap around
    const std::jthread sender([&] {
      for (int round = 0; round < rounds; ++round) {
        send_request.start();
        send_request.mark_all_ready(round);
        EXPECT_OK(send_request.wait());
      }
    });
    for (int round = 0; round < rounds; ++round) {
      receive_request.start();
      EXPECT_OK(receive_request.wait());
      if (round < 3) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      int flag = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
      EXPECT_TRUE(receive_request.has_all_expected_data(round)) << "round " << round;
    }
  }
}

TEST(Partitioned, RequestsOnOneTagMatchInTheOrderOfTheirInits) {
  constexpr int requests = 40;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::unique_ptr<TestRequest>> senders;
  std::vector<std::unique_ptr<TestRequest>> receivers;
  for (int i = 0; i < requests; ++i) {
    senders.push_back(std::make_unique<TestRequest>(TestRequest::send, 2, 6, 1, 5, comm));
    receivers.push_back(std::make_unique<TestRequest>(TestRequest::receive, 3, 4, 1, 5, comm));
    // A pair that is never started still takes its place in the order.
    if (i == 3) senders.back().reset(), receivers.back().reset();
  }
  MPI_Comm_free(&comm);
  for (int i = requests; i-- > 0;) {
    if (!senders[i]) continue;
    std::array pair{senders[i]->request, receivers[i]->request};
    EXPECT_OK(MPI_Startall(2, pair.data()));
    senders[i]->mark_all_ready(i);
  }
  for (int i = 0; i < requests; ++i) {
    if (senders[i]) finish_round(*senders[i], *receivers[i], i);
  }
}

TEST(Partitioned, TheStatusDescribesTheMessage) {
  for (const int partition_length : {0, 5}) {
    TestRequest send_request(TestRequest::send, 2, partition_length, 1, 9);
    TestRequest receive_request(TestRequest::receive, 2, partition_length, 1, 9);
    EXPECT_TRUE(receive_request.has_arrived(1));
    receive_request.start();
    send_request.start();
    send_request.mark_all_ready(0);
    receive_request.wait_for_partition(1);
    MPI_Status status;
    EXPECT_OK(receive_request.wait(&status));
    EXPECT_OK(send_request.wait());
    int count = -1;
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQ(count, 2 * partition_length);
    EXPECT_EQ(status.MPI_SOURCE, get_previous_rank());
    EXPECT_EQ(status.MPI_TAG, 9);
  }
}

TEST(Partitioned, ProcNullCompletesImmediately) {
  std::array data{1, 2};
  std::array<MPI_Request, 2> requests{};
  EXPECT_OK(MPI_Precv_init(data.data(), 2, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                           MPI_INFO_NULL, requests.data()));
  EXPECT_OK(MPI_Psend_init(data.data(), 2, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[1]));
  MPI_Startall(2, requests.data());
  EXPECT_OK(MPI_Pready_range(0, 1, requests[1]));
  for (MPI_Request request : {requests[0], MPI_REQUEST_NULL}) {
    int flag = 0;
    EXPECT_OK(MPI_Parrived(request, 1, &flag));
    EXPECT_TRUE(flag);
  }
  std::array<MPI_Status, 2> statuses{};
  EXPECT_OK(MPI_Waitall(2, requests.data(), statuses.data()));
  EXPECT_EQ(statuses[0].MPI_SOURCE, MPI_PROC_NULL);
  EXPECT_EQ(data, (std::array{1, 2}));
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(Partitioned, InvalidArgumentsFailAndMarkNoPartition) {
  TestRequest send_request(TestRequest::send, 4, 1);
  TestRequest receive_request(TestRequest::receive, 2, 2);
  int flag = 0;
  EXPECT_THAT(get_error_message(MPI_Pready(0, send_request.request)), HasSubstr("inactive"));
  receive_request.start();
  send_request.start();
  EXPECT_CLASS(MPI_Pready(0, receive_request.request), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPI_Parrived(send_request.request, 0, &flag), MPI_ERR_REQUEST);
  EXPECT_CLASS(MPI_Parrived(receive_request.request, 2, &flag), MPI_ERR_ARG);
  EXPECT_THAT(get_error_message(MPI_Pready(-1, send_request.request)),
              HasSubstr("partition -1 is out of range"));
  EXPECT_THAT(get_error_message(MPI_Pready_range(2, 4, send_request.request)),
              HasSubstr("partition 4 is out"));
  EXPECT_CLASS(MPI_Pready_range(2, 1, send_request.request), MPI_ERR_ARG);
  EXPECT_THAT(
      get_error_message(MPI_Pready_list(3, std::array{3, 0, 3}.data(), send_request.request)),
      HasSubstr("partition 3 is marked ready twice"));
  send_request.mark_ready(1, 0);
  EXPECT_THAT(get_error_message(MPI_Pready_range(0, 2, send_request.request)),
              HasSubstr("1 is marked ready twice"));
  for (const int partition : {0, 2, 3}) send_request.mark_ready(partition, 0);
  finish_round(send_request, receive_request, 0);

  MPI_Request request = MPI_REQUEST_NULL;
  const auto receive = [&](int partitions, int source, int tag) {
    return MPI_Precv_init(&flag, partitions, 1, MPI_INT, source, tag, MPI_COMM_WORLD, MPI_INFO_NULL,
                          &request);
  };
  EXPECT_CLASS(receive(1, MPI_ANY_SOURCE, 0), MPI_ERR_RANK);
  EXPECT_CLASS(receive(1, 0, MPI_ANY_TAG), MPI_ERR_TAG);
  EXPECT_NE(receive(-1, 0, 0), MPI_SUCCESS);
}

TEST(Partitioned, SizeMismatchFailsWithoutDeadlock) {
  for (const auto& [sent, expected] : {std::pair{3, 2}, {2, 3}, {400000, 1}}) {
    TestRequest send_request(TestRequest::send, 2, sent);
    TestRequest receive_request(TestRequest::receive, 2, expected);
    for (int round = 0; round < 3; ++round) {
      receive_request.start();
      send_request.start();
      send_request.mark_all_ready(round);
      const int code = receive_request.wait();
      EXPECT_CLASS(code, sent > expected ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT);
      EXPECT_THAT(get_error_message(code), HasSubstr(std::to_string(sent * 8) + " bytes in all"));
      if (sent < expected) {
        EXPECT_TRUE(receive_request.has_expected_data(0, round));
      }
      // A small send may end its first round before the size_mismatch packet arrives.
      const int sender_code = send_request.wait();
      if (round > 0) {
        EXPECT_CLASS(sender_code, get_error_class(code));
      }
    }
  }
}

}  // namespace
}  // namespace dunlin::test
