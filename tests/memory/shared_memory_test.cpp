// Shared memory stays private where a program expects that, and bounded.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "engine/p2p_support.hpp"

namespace dunlin::test {
namespace {

constexpr long mebibyte = 1 << 20;

// A size in /proc/self/status, in bytes.
long read_status_size(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string int_type; status >> int_type;) {
    if (long kibibytes = 0; int_type == field && status >> kibibytes) return kibibytes << 10;
  }
  ADD_FAILURE() << "/proc/self/status lacks " << field;
  return 0;
}

class AddressSpaceLimit {
 public:
  explicit AddressSpaceLimit(long headroom_bytes) {
    getrlimit(RLIMIT_AS, &original_);
    const rlimit lowered{static_cast<rlim_t>(read_status_size("VmSize:") + headroom_bytes),
                         original_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &lowered), 0);
  }
  ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &original_); }

 private:
  rlimit original_{};
};

TEST(Fork, ParentAndChildHaveTheirOwnAllocatedMemory) {
  int* values = nullptr;
  EXPECT_OK(MPI_Alloc_mem(mebibyte, MPI_INFO_NULL, &values));
  values[0] = values[1] = 1;
  const pid_t child = fork();
  if (child == 0) {
    values[0] = 2;
    _exit(values[1]);
  }
  values[1] = 3;
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 1);
  EXPECT_EQ(values[0], 1);
  EXPECT_OK(MPI_Free_mem(values));
}

TEST(CoreDump, HasAllocatedMemoryButNotTheSparseFile) {
  void* memory = nullptr;
  EXPECT_OK(MPI_Alloc_mem(mebibyte, MPI_INFO_NULL, &memory));
  std::ifstream mappings("/proc/self/smaps");
  std::uintptr_t begin = 0, end = 0, dumped_bytes = 0;
  bool is_shared_file = false, dumps_allocation = false;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find('-') < line.find(' ')) {
      begin = std::stoul(line, nullptr, 16);
      end = std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
      is_shared_file = line.contains("memfd:dunlin");
    } else if (is_shared_file && line.starts_with("VmFlags:") && !line.contains(" dd")) {
      dumped_bytes += end - begin;
      dumps_allocation |= reinterpret_cast<std::uintptr_t>(memory) - begin < end - begin;
    }
  }
  EXPECT_TRUE(dumps_allocation);
  EXPECT_LT(dumped_bytes, 16 * mebibyte);
  EXPECT_OK(MPI_Free_mem(memory));
}

TEST(AddressSpace, UnmappablePeerAllocationIsCopied) {
  constexpr int size = 4 * mebibyte;
  void* memory = nullptr;
  EXPECT_OK(MPI_Alloc_mem(get_world_rank() == 0 ? 4096 * mebibyte : size, MPI_INFO_NULL, &memory));
  const std::span data(static_cast<std::uint8_t*>(memory), size);
  const std::vector<std::uint8_t> expected = make_test_data(size, 1);
  MPI_Barrier(MPI_COMM_WORLD);
  {
    const AddressSpaceLimit limit(512 * mebibyte);
    for (int round = 0; round < 30; ++round) {
      if (get_world_rank() == 0) {
        std::ranges::copy(expected, data.begin());
      } else {
        std::ranges::fill(data, 0);
      }
      if (round % 2 == 0) {
        EXPECT_OK(MPI_Bcast(memory, size, MPI_BYTE, 0, MPI_COMM_WORLD));
      } else if (get_world_rank() == 0) {
        for (int rank = 1; rank < get_world_size(); ++rank) {
          EXPECT_OK(MPI_Send(memory, size, MPI_BYTE, rank, 0, MPI_COMM_WORLD));
        }
      } else {
        EXPECT_OK(MPI_Recv(memory, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      }
      EXPECT_EQ(std::memcmp(memory, expected.data(), size), 0);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_OK(MPI_Free_mem(memory));
}

TEST(AddressSpace, ManyCommunicatorsFitAndReduceIdentically) {
  const AddressSpaceLimit limit(512 * mebibyte);
  std::vector<MPI_Comm> communicators(200);
  const double term = get_world_rank() == 1 ? 1 : get_world_rank() == 0 ? 1e16 : -1e16;
  std::vector<double> sums;
  for (MPI_Comm& comm : communicators) {
    EXPECT_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    for (int call = 0; call < 20; ++call) {
      EXPECT_OK(MPI_Allreduce(&term, &sums.emplace_back(), 1, MPI_DOUBLE, MPI_SUM, comm));
    }
  }
  EXPECT_THAT(sums, testing::Each(sums[0]));
  for (MPI_Comm& comm : communicators) MPI_Comm_free(&comm);
}

// The root polls, and buffers all unexpected messages, while the others run ahead.
TEST(Backlog, OfCollectivesOnNewCommunicatorsIsBounded) {
  constexpr int block_size = 4096;
  constexpr int call_count = 8;
  std::vector<MPI_Comm> communicators(2000);
  for (MPI_Comm& comm : communicators) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  const std::vector<std::uint8_t> block = make_test_data(block_size, 0);
  std::vector<std::uint8_t> gathered(static_cast<std::size_t>(block_size) * get_world_size());
  if (get_world_rank() == 0) {
    const long resident_before = read_status_size("RssAnon:");
    for (int poll = 0, found = 0; poll < 5000; ++poll) {
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
      usleep(100);
    }
    EXPECT_LT(read_status_size("RssAnon:") - resident_before, 24 * mebibyte);
  }
  for (MPI_Comm& comm : communicators) {
    for (int call = 0; call < call_count; ++call) {
      MPI_Gather(block.data(), block_size, MPI_BYTE, gathered.data(), block_size, MPI_BYTE, 0,
                 comm);
    }
  }
  for (MPI_Comm& comm : communicators) MPI_Comm_free(&comm);
}

// Rank 1 enters the collective after the root's call has failed and its buffer has been reused.
TEST(FailedCollective, NoLongerReadsItsBuffers) {
  constexpr int size = mebibyte;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, get_world_rank() < 2 ? 0 : MPI_UNDEFINED, 0, &comm);
  if (comm == MPI_COMM_NULL) return;
  std::vector<std::uint8_t> received(size);
  if (get_world_rank() == 0) {
    void* memory =
        mmap(nullptr, 2L * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(memory, 7, 2L * size);
    EXPECT_NE(MPI_Scatter(memory, size, MPI_BYTE, received.data(), 1, MPI_BYTE, 0, comm),
              MPI_SUCCESS);
    std::memset(memory, 9, 2L * size);
    MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    munmap(memory, 2L * size);
  } else {
    usleep(200'000);
    MPI_Scatter(nullptr, 0, MPI_BYTE, received.data(), size, MPI_BYTE, 0, comm);
    EXPECT_EQ(std::ranges::count(received, 9), 0);
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, 0, 0, nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
  MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace dunlin::test
