#include <algorithm>
#include <thread>

#include "rma/test_window.hpp"

namespace dunlin::test {
namespace {

using Threads = ForEachWindow;

// The threads race to take the first lock on each target, too.
TEST_P(Threads, ShareOneEpoch) {
  constexpr int threads = 3;
  constexpr int rounds = 20;
  constexpr int block = 5000;
  const TestWindow window(GetParam(), sizeof(int) * block * (threads + 1));
  const auto run_worker = [&](int thread) {
    const int one = 1;
    const int target = get_next_rank();
    const MPI_Aint local_data = window.get_displacement(target, sizeof(int) * block * (thread + 1));
    for (int round = 0; round < rounds; ++round) {
      const int count = round % 2 ? block : 3;
      const std::vector<int> data(count, round);
      std::vector<int> read_back(count);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Accumulate(&one, 1, MPI_INT, 0, window.get_displacement(0), 1, MPI_INT, MPI_SUM, window);
      MPI_Put(data.data(), count, MPI_INT, target, local_data, count, MPI_INT, window);
      EXPECT_OK(thread ? MPI_Win_flush(target, window) : MPI_Win_flush_all(window));
      MPI_Rget(read_back.data(), count, MPI_INT, target, local_data, count, MPI_INT, window,
               &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT_TRUE(read_back == data);
    }
  };
  MPI_Win_lock_all(0, window);
  {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) workers.emplace_back(run_worker, thread);
  }
  EXPECT_OK(MPI_Win_unlock_all(window));
  window.synchronize();
  if (get_world_rank() == 0) {
    EXPECT_EQ(*window.get_local_memory<int>(), threads * rounds * get_world_size());
  }
}

INSTANTIATE_TEST_SUITE_P(, Threads, testing::ValuesIn(get_window_kinds()), get_kind_name);

TEST(RegionsUnderThreads, StayAccessibleDuringConcurrentAttachAndDetach) {
  const TestWindow window({"", MPI_WIN_FLAVOR_DYNAMIC, true}, sizeof(int));
  constexpr int rounds = 2000;
  std::vector<int> others(500);
  const std::jthread attach_thread([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (int& other : others) MPI_Win_attach(window, &other, sizeof other);
      for (int& other : others) MPI_Win_detach(window, &other);
      std::this_thread::yield();
    }
  });
  const int one = 1;
  const int target = get_next_rank();
  int failures = 0;
  MPI_Win_lock_all(0, window);
  for (int round = 0; round < rounds; ++round) {
    failures += MPI_Accumulate(&one, 1, MPI_INT, target, window.get_displacement(target), 1,
                               MPI_INT, MPI_SUM, window) != MPI_SUCCESS;
  }
  MPI_Win_unlock_all(window);
  window.synchronize();
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(*window.get_local_memory<int>(), rounds);
}

}  // namespace
}  // namespace dunlin::test
