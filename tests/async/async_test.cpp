// Nonblocking operations advance while their rank makes no MPI call. Such a rank waits for a marker
// file, which a peer creates once its own part of the operation has completed.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

using Ints = std::vector<int>;
constexpr int large_count = 300'000;

bool is_progress_off() {
  const char* setting = std::getenv("DUNLIN_PROGRESS");
  return setting && std::string_view(setting) == "off";
}

// Makes no MPI call.
template <class Condition>
bool wait_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition() && std::chrono::steady_clock::now() < deadline) usleep(500);
  return condition();
}

Ints make_sequence(int count, int first) {
  Ints values(count);
  std::ranges::iota(values, first);
  return values;
}

bool has_thread(std::string_view name) {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"),
                             [&](const std::filesystem::path& task) {
                               std::string task_name;
                               std::ifstream(task / "comm") >> task_name;
                               return task_name == name;
                             });
}

class AsyncProgress : public testing::Test {
 protected:
  void SetUp() override {
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    directory = std::filesystem::temp_directory_path() / std::format("dunlin_async_{}", id);
    if (rank == 0) std::filesystem::create_directory(directory);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  }
  void TearDown() override {
    MPI_Comm_free(&comm);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) std::filesystem::remove_all(directory);
  }

  // Runs `action` on `active_rank`, while all other ranks stay outside MPI.
  void run_alone(int active_rank, auto action) {
    const std::filesystem::path marker = directory / std::to_string(marker_count++);
    if (is_progress_off()) return rank == active_rank ? action() : void();
    if (rank == active_rank) {
      action();
      const std::ofstream file(marker);
    } else {
      EXPECT_TRUE(wait_until([&] { return std::filesystem::exists(marker); }));
    }
  }
  // Only `active_rank` calls MPI until its request has completed.
  void complete_alone(int active_rank, MPI_Request& request) {
    run_alone(active_rank, [&] { EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE)); });
    EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }

  MPI_File open_file(MPI_Comm file_comm, int mode = MPI_MODE_CREATE | MPI_MODE_RDWR) const {
    MPI_File file = MPI_FILE_NULL;
    EXPECT_OK(MPI_File_open(file_comm, get_path(file_comm).c_str(), mode, MPI_INFO_NULL, &file));
    return file;
  }
  std::filesystem::path get_path(MPI_Comm file_comm) const {
    return directory / std::format("data{}", file_comm == MPI_COMM_SELF ? rank : -1);
  }

  const int rank = get_world_rank();
  const int size = get_world_size();
  const int last_rank = size - 1;
  MPI_Comm comm = MPI_COMM_NULL;
  std::filesystem::path directory;
  int marker_count = 0;
};

// It comes first, since the thread starts with the first operation that needs it.
TEST_F(AsyncProgress, OnlyLargeMessagesStartTheThread) {
  for (const int count : {100, large_count}) {
    Ints data(count);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(data.data(), count, MPI_INT, rank, 0, comm, &request);
    if (count == large_count && !is_progress_off()) {
      EXPECT_TRUE(wait_until([] { return has_thread("dunlin-async"); }));
    } else {
      EXPECT_FALSE(has_thread("dunlin-async"));
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

TEST_F(AsyncProgress, EitherEndCompletesALargeMessageAlone) {
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(large_count / 2, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  for (const int active_rank : {0, last_rank}) {
    for (const bool is_strided : {false, true}) {
      Ints data = rank == 0 ? make_sequence(large_count, 1) : Ints(large_count);
      const int count = is_strided ? 1 : large_count;
      const MPI_Datatype type = is_strided ? strided : MPI_INT;
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == 0) MPI_Issend(data.data(), count, type, last_rank, 0, comm, &request);
      if (rank == last_rank) MPI_Irecv(data.data(), count, type, 0, 0, comm, &request);
      complete_alone(active_rank, request);
      if (rank == last_rank) {
        EXPECT_EQ(data[large_count - 2], large_count - 1);
      }
    }
  }
  MPI_Type_free(&strided);
}

TEST_F(AsyncProgress, AReceiveAdvancesAfterOtherCalls) {
  Ints data = rank == 0 ? make_sequence(large_count, 1) : Ints(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == last_rank) {
    MPI_Recv_init(data.data(), large_count, MPI_INT, 0, 0, comm, &request);
    MPI_Start(&request);
  }
  for (int call = 0; call < 200; ++call) {
    int value = 0;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, 1, (rank + last_rank) % size, 1,
                         comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
  }
  run_alone(0, [&] { MPI_Ssend(data.data(), large_count, MPI_INT, last_rank, 0, comm); });
  if (rank != last_rank) return;
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
  EXPECT_TRUE(data == make_sequence(large_count, 1));
}

// Under MPI_THREAD_MULTIPLE, the two communicators have different VCIs.
TEST_F(AsyncProgress, AWaitOnAnotherCommunicatorDoesNotStopProgress) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &other);
  Ints data(large_count, rank);
  Ints other_data(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Request other_request = MPI_REQUEST_NULL;
  if (rank == last_rank) MPI_Irecv(data.data(), large_count, MPI_INT, 0, 0, comm, &request);
  MPI_Ibcast(other_data.data(), large_count, MPI_INT, 0, other, &other_request);
  MPI_Wait(&other_request, MPI_STATUS_IGNORE);
  run_alone(0, [&] {
    usleep(20'000);
    MPI_Ssend(data.data(), large_count, MPI_INT, last_rank, 0, comm);
  });
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(data.back(), rank == last_rank ? 0 : rank);
  MPI_Comm_free(&other);
}

// The calls cover the setup of the shared-memory context.
TEST_F(AsyncProgress, OneRankCompletesACollectiveAlone) {
  for (int call = 0; call < 20; ++call) {
    const int count = call % 5 == 4 ? large_count : 1 + call % 5 * 3000;
    const Ints input(static_cast<std::size_t>(count) * size, rank + 1);
    Ints output = input;
    MPI_Request request = MPI_REQUEST_NULL;
    int expected = size;
    if (call % 3 == 0) {
      MPI_Iallreduce(input.data(), output.data(), count, MPI_INT, MPI_MAX, comm, &request);
    } else if (call % 3 == 1) {
      MPI_Ibcast(output.data(), count, MPI_INT, last_rank, comm, &request);
    } else {
      MPI_Ialltoall(input.data(), count, MPI_INT, output.data(), count, MPI_INT, comm, &request);
      expected = 1;
    }
    complete_alone(call / 3 % size, request);
    EXPECT_EQ(std::count(output.begin(), output.begin() + count, expected), count) << call;
  }
}

TEST_F(AsyncProgress, APersistentCollectiveAdvancesInEveryRound) {
  Ints data(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Allreduce_init(MPI_IN_PLACE, data.data(), large_count, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL,
                     &request);
  for (int round = 0; round < 4; ++round) {
    std::ranges::fill(data, round);
    MPI_Start(&request);
    complete_alone(round % size, request);
    EXPECT_EQ(std::ranges::count(data, round * size), large_count);
  }
  MPI_Request_free(&request);
}

TEST_F(AsyncProgress, OneRankCompletesADuplicationAlone) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup_with_info(comm, MPI_INFO_NULL, &copy, &request);
  complete_alone(last_rank, request);
  int sum = 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy);
  EXPECT_EQ(sum, size);
  MPI_Comm_free(&copy);
}

// The rank that receives the data enters each call only after the others have left it.
TEST_F(AsyncProgress, TheSetupDoesNotHoldUpASmallBlockingCollective) {
  MPI_Comm fresh = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &fresh);
  for (int call = 0; call < 40; ++call) {
    double value = rank == 0 ? call : 1;
    double sum = 0;
    if (call % 2 == 0) {
      run_alone(0, [&] { MPI_Bcast(&value, 1, MPI_DOUBLE, 0, fresh); });
      if (rank > 0) MPI_Bcast(&value, 1, MPI_DOUBLE, 0, fresh);
      EXPECT_EQ(value, call);
    } else {
      run_alone(last_rank, [&] { MPI_Reduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, fresh); });
      if (rank != last_rank) MPI_Reduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, fresh);
      if (rank == 0) {
        EXPECT_EQ(sum, call + last_rank);
      }
    }
  }
  MPI_Comm_free(&fresh);
}

std::atomic<pid_t> callback_thread = 0;

TEST_F(AsyncProgress, CallbacksRunOnTheProgramsThread) {
  static const auto record_thread = [] {
    if (callback_thread == 0 || gettid() != getpid()) callback_thread = gettid();
  };
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { record_thread(); }, 1, &op);
  int keyval = 0;
  MPI_Type_create_keyval(
      MPI_TYPE_NULL_COPY_FN,
      [](MPI_Datatype, int, void*, void*) {
        record_thread();
        return MPI_SUCCESS;
      },
      &keyval, nullptr);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(large_count, MPI_INT, &type);
  MPI_Type_commit(&type);
  MPI_Type_set_attr(type, keyval, nullptr);

  Ints broadcast(large_count);
  Ints reduced(large_count);
  std::array<MPI_Request, 2> requests{};
  MPI_Ibcast(broadcast.data(), 1, type, 0, comm, requests.data());
  MPI_Iallreduce(MPI_IN_PLACE, reduced.data(), large_count, MPI_INT, op, comm, &requests[1]);
  MPI_Type_free(&type);
  complete_alone(last_rank, requests[0]);
  usleep(20'000);
  MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
  EXPECT_EQ(callback_thread, getpid());
  MPI_Op_free(&op);
  MPI_Type_free_keyval(&keyval);
}

// Runtimes track writes to their heaps by protecting its pages.
TEST_F(AsyncProgress, AFaultOnTheProgressThreadReachesTheProgramsHandler) {
  constexpr std::size_t bytes = sizeof(int) * large_count;
  static void* memory = nullptr;
  memory = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action{};
  struct sigaction old_action{};
  action.sa_handler = [](int) { mprotect(memory, bytes, PROT_READ | PROT_WRITE); };
  sigaction(SIGSEGV, &action, &old_action);
  const Ints input = make_sequence(large_count, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(input.data(), memory, large_count, MPI_INT, MPI_MAX, MPI_COMM_SELF, &request);
  usleep(20'000);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(std::equal(input.begin(), input.end(), static_cast<int*>(memory)));
  sigaction(SIGSEGV, &old_action, nullptr);
  munmap(memory, bytes);
}

TEST_F(AsyncProgress, AnErrorLandsInItsRequest) {
  Ints data(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == last_rank) MPI_Irecv(data.data(), large_count / 2, MPI_INT, 0, 0, comm, &request);
  run_alone(0, [&] { MPI_Ssend(data.data(), large_count, MPI_INT, last_rank, 0, comm); });
  if (rank == last_rank) {
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
  }
}

TEST_F(AsyncProgress, AnIndependentWriteFinishesWithNoCall) {
  MPI_File file = open_file(MPI_COMM_SELF);
  const Ints data = make_sequence(large_count, rank);
  for (int round = 1; round <= 3; ++round) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_iwrite(file, data.data(), large_count, MPI_INT, &request);
    EXPECT_TRUE(wait_until([&] {
      return std::filesystem::file_size(get_path(MPI_COMM_SELF)) ==
             sizeof(int) * large_count * round;
    }));
    MPI_Status status;
    MPI_Wait(&request, &status);
    int count = 0;
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQ(count, large_count);
  }
  EXPECT_EQ(has_thread("dunlin-io"), !is_progress_off());
  MPI_File_close(&file);
}

TEST_F(AsyncProgress, ClosingAFileFinishesWritesWhoseRequestsWereFreed) {
  MPI_File file = open_file(MPI_COMM_SELF);
  const Ints data = make_sequence(large_count, rank);
  for (int block = 0; block < 4; ++block) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_iwrite(file, &data[block * large_count / 4], large_count / 4, MPI_INT, &request);
    MPI_Request_free(&request);
  }
  EXPECT_OK(MPI_File_close(&file));

  file = open_file(MPI_COMM_SELF, MPI_MODE_RDONLY);
  Ints stored(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_File_iread(file, stored.data(), large_count, MPI_INT, &request);
  for (int is_complete = 0; !is_complete;) MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
  EXPECT_TRUE(stored == data);
  MPI_File_close(&file);
}

TEST_F(AsyncProgress, AFailedWriteLandsInItsRequest) {
  MPI_File file = MPI_FILE_NULL;
  ASSERT_EQ(MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file), 0);
  const Ints data(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_OK(MPI_File_iwrite_at(file, 0, data.data(), large_count, MPI_INT, &request));
  usleep(20'000);
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
  MPI_File_close(&file);
}

// The ranks' elements interleave, so the aggregators need the data of all.
TEST_F(AsyncProgress, OneRankCompletesACollectiveAccessAlone) {
  MPI_File file = open_file(comm);
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, MPI_Aint{sizeof(int)} * size, &tile);
  MPI_Type_commit(&tile);
  MPI_File_set_view(file, MPI_Offset{sizeof(int)} * rank, MPI_INT, tile, "native", MPI_INFO_NULL);
  MPI_Type_free(&tile);
  const Ints data = make_sequence(large_count, rank);
  MPI_File_write_at_all_begin(file, 0, data.data(), large_count, MPI_INT);
  const auto end_write = [&] {
    EXPECT_OK(MPI_File_write_at_all_end(file, data.data(), MPI_STATUS_IGNORE));
  };
  run_alone(0, end_write);
  if (rank > 0) end_write();
  MPI_File_sync(file);
  MPI_Barrier(comm);

  Ints stored(large_count);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_File_iread_at_all(file, 0, stored.data(), large_count, MPI_INT, &request);
  complete_alone(last_rank, request);
  EXPECT_TRUE(stored == data);
  MPI_File_close(&file);
}

// Random pauses make the program and its progress thread take over from each other at any point.
TEST_F(AsyncProgress, RandomMixesGiveTheRightResults) {
  std::mt19937 shared_random(7);
  std::mt19937 local_random(rank);
  for (int round = 0; round < 150; ++round) {
    const auto count = static_cast<int>(1 + shared_random() % (1U << (8 + shared_random() % 10)));
    const Ints input = make_sequence(count, round + rank);
    Ints received(count);
    Ints maximum(count);
    std::array<MPI_Request, 3> requests{};
    const auto pause_randomly = [&] {
      if (local_random() % 2 == 0) usleep(local_random() % 400);
    };
    const int source = (rank + last_rank) % size;
    MPI_Irecv(received.data(), count, MPI_INT, source, 0, comm, requests.data());
    MPI_Iallreduce(input.data(), maximum.data(), count, MPI_INT, MPI_MAX, comm, &requests[1]);
    pause_randomly();
    MPI_Isend(input.data(), count, MPI_INT, (rank + 1) % size, 0, comm, &requests[2]);
    pause_randomly();
    if (shared_random() % 3 == 0) MPI_Barrier(comm);
    int index = 0;
    MPI_Waitany(3, requests.data(), &index, MPI_STATUS_IGNORE);
    pause_randomly();
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    ASSERT_TRUE(received == make_sequence(count, round + source)) << round;
    ASSERT_TRUE(maximum == make_sequence(count, round + last_rank)) << round;
  }
}

}  // namespace
}  // namespace dunlin::test
