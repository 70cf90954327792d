#include <thread>

#include "handles.hpp"

namespace dunlin::test {
namespace {

constexpr int thread_count = 4;

template <class Function>
void run_on_threads(Function function) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < thread_count; ++i) threads.emplace_back(function, i);
}

TEST(Threads, CreateCommunicatorsConcurrently) {
  std::vector<Comm> parents(thread_count);
  for (Comm& parent : parents) MPI_Comm_dup(MPI_COMM_WORLD, parent.get_address());
  const Group world(make_sequence(get_world_size()));
  run_on_threads([&](int thread) {
    for (int round = 0; round < 20; ++round) {
      std::array<Comm, 5> comms;
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_OK(MPI_Comm_idup(parents[thread], comms[0].get_address(), &request));
      EXPECT_OK(MPI_Comm_dup(parents[thread], comms[1].get_address()));
      EXPECT_OK(MPI_Comm_split(parents[thread], 0, 0, comms[2].get_address()));
      EXPECT_OK(MPI_Comm_create_group(MPI_COMM_WORLD, world, thread, comms[3].get_address()));
      EXPECT_OK(MPI_Comm_create_from_group(world, std::to_string(thread).c_str(), MPI_INFO_NULL,
                                           MPI_ERRORS_RETURN, comms[4].get_address()));
      EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
      for (const Comm& comm : comms) {
        int sum = thread;
        EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm));
        EXPECT_EQ(sum, thread * get_world_size());
      }
    }
  });
}

TEST(Threads, ShareAttributesAndInfoObjects) {
  const Info info{{"first", "1"}};
  run_on_threads([&](int thread) {
    int key = MPI_KEYVAL_INVALID, found = 0, is_main = 1;
    EXPECT_OK(MPI_Is_thread_main(&is_main));
    EXPECT_FALSE(is_main);
    const std::string name = std::to_string(thread);
    for (int round = 0; round < 500; ++round) {
      void* value = nullptr;
      MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
      MPI_Comm_set_attr(MPI_COMM_SELF, key, &round);
      MPI_Comm_get_attr(MPI_COMM_SELF, key, static_cast<void*>(&value), &found);
      EXPECT_EQ(value, &round);
      MPI_Comm_delete_attr(MPI_COMM_SELF, key);
      MPI_Comm_free_keyval(&key);
      MPI_Info_set(info, name.c_str(), std::to_string(round).c_str());
      EXPECT_EQ(get_info_value(info, name.c_str()), std::to_string(round));
    }
  });
}

}  // namespace
}  // namespace dunlin::test
