// A program whose threads never communicate concurrently opens no endpoint after MPI_Init_thread.

#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>
#include <thread>

#include "engine/p2p_support.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

constexpr int object_count = 9;  // more than there are VCIs

class EndpointCount : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(endpoint_count_.read_and_reset(), 0U); }

 private:
  Pvar endpoint_count_{"network_endpoints"};
};

void exchange_on_duplicate() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (const int size : {8, 300 << 10, 3 << 20}) {
    const std::vector<std::uint8_t> sent = make_test_data(size, get_world_rank());
    std::vector<std::uint8_t> received(size);
    EXPECT_OK(MPI_Sendrecv(sent.data(), size, MPI_BYTE, get_next_rank(), 0, received.data(), size,
                           MPI_BYTE, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    EXPECT_TRUE(received == make_test_data(size, get_previous_rank()));
  }
  MPI_Comm_free(&comm);
}

TEST_F(EndpointCount, Duplicates) {
  for (int i = 0; i < object_count; ++i) exchange_on_duplicate();
}

TEST_F(EndpointCount, ConsecutiveThreads) {
  for (int i = 0; i < object_count; ++i) std::jthread(exchange_on_duplicate).join();
}

TEST_F(EndpointCount, SplitsWithPartitionedRequests) {
  for (int i = 0; i < object_count; ++i) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    const int sent = get_world_rank();
    int received = -1;
    std::array<MPI_Request, 2> requests{};
    MPI_Psend_init(&sent, 1, 1, MPI_INT, get_next_rank(), 0, comm, MPI_INFO_NULL, requests.data());
    MPI_Precv_init(&received, 1, 1, MPI_INT, get_previous_rank(), 0, comm, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Startall(2, requests.data());
    MPI_Pready(0, requests[0]);
    EXPECT_OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    EXPECT_EQ(received, get_previous_rank());
    for (MPI_Request& request : requests) MPI_Request_free(&request);
    MPI_Comm_free(&comm);
  }
}

TEST_F(EndpointCount, Windows) {
  for (int i = 0; i < object_count; ++i) {
    const int sent = get_world_rank();
    int* memory = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&memory),
                     &window);
    MPI_Win_fence(0, window);
    EXPECT_OK(MPI_Put(&sent, 1, MPI_INT, get_next_rank(), 0, 1, MPI_INT, window));
    MPI_Win_fence(0, window);
    EXPECT_EQ(*memory, get_previous_rank());
    MPI_Win_free(&window);
  }
}

TEST_F(EndpointCount, Files) {
  int process_id = getpid();
  MPI_Bcast(&process_id, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const std::string path =
      std::filesystem::temp_directory_path() / ("dunlin-endpoints-" + std::to_string(process_id));
  for (int i = 0; i < object_count; ++i) {
    MPI_File file = MPI_FILE_NULL;
    EXPECT_OK(MPI_File_open(MPI_COMM_WORLD, path.c_str(),
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    EXPECT_OK(MPI_File_write_ordered(file, &i, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_OK(MPI_File_close(&file));
  }
}

}  // namespace
}  // namespace dunlin::test
