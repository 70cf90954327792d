// Ranks are killed at random times, inside calls. No call may block or succeed with wrong data.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <functional>
#include <random>
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

constexpr int failure_count = 3;

struct Interrupted {};

void check_call(int error) {
  if (error == MPI_SUCCESS) return;
  const int error_class = get_error_class(error);
  EXPECT_TRUE(error_class == MPIX_ERR_PROC_FAILED || error_class == MPIX_ERR_REVOKED)
      << get_error_message(error);
  throw Interrupted{};
}

// One iteration of a workload. Its buffers and handles outlive an interruption.
struct Step {
  Step(MPI_Comm comm, int index)
      : comm(comm), index(index), count(std::array{1, 700, 9000, 70000}[index % 4]) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    input.assign(static_cast<std::size_t>(count) * size, index + rank);
    output.assign(input.size(), -1);
  }
  Step(const Step&) = delete;
  ~Step() {
    for (MPI_Request& request : requests) {
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    }
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    for (MPI_Comm& child : children) {
      if (child != MPI_COMM_NULL) MPI_Comm_free(&child);
    }
  }

  void revoke_all() const {
    MPIX_Comm_revoke(comm);
    for (MPI_Comm child : children) {
      if (child != MPI_COMM_NULL) MPIX_Comm_revoke(child);
    }
  }
  void expect_output(int expected, int block = 0) {
    const std::span values =
        std::span(output).subspan(static_cast<std::size_t>(block) * count, count);
    EXPECT_EQ(std::ranges::count(values, expected), count)
        << "step " << index << ", block " << block;
    std::ranges::fill(values, -1);
  }
  void expect_all_blocks() {
    for (int block = 0; block < size; ++block) expect_output(index + block, block);
  }
  int get_sum() const { return size * index + size * (size - 1) / 2; }

  MPI_Comm comm;
  int index, count, rank = 0, size = 0, next, previous;
  std::vector<int> input, output;
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::array<MPI_Comm, 2> children{MPI_COMM_NULL, MPI_COMM_NULL};
  MPI_Win window = MPI_WIN_NULL;
  MPI_File file = MPI_FILE_NULL;
};

void schedule_sigkill(long microseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec delay{.it_interval = {}, .it_value = {0, 1000 * microseconds}};
  ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  ASSERT_EQ(timer_settime(timer, 0, &delay, nullptr), 0);
}

using Workload = std::function<void(Step&)>;

bool try_run_steps(const Workload& workload, MPI_Comm comm, int step_count) {
  for (int index = 0; index < step_count; ++index) {
    Step step(comm, index);
    try {
      workload(step);
    } catch (Interrupted) {
      step.revoke_all();
      return false;
    }
  }
  return true;
}

// Each round must complete some steps, and then runs until its victim is killed.
void run_with_failures(const Workload& workload) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int round = 0; round <= failure_count; ++round) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    ASSERT_EQ(size, get_world_size() - round);
    EXPECT_TRUE(try_run_steps(workload, comm, 4));
    // A victim's own failed expectations would be lost.
    int has_passed = testing::Test::HasFailure() ? 0 : 1;
    MPIX_Comm_agree(comm, &has_passed);
    ASSERT_EQ(has_passed, 1);
    if (round == failure_count) break;

    const long delay = 1 + static_cast<long>(random() % 40000);
    if (static_cast<int>(random() % size) == rank) schedule_sigkill(delay);
    EXPECT_FALSE(try_run_steps(workload, comm, INT32_MAX));
    MPI_Comm broken = comm;
    EXPECT_OK(MPIX_Comm_shrink(broken, &comm));
    EXPECT_OK(MPI_Comm_free(&broken));
  }
  MPI_Comm_free(&comm);
}

void wait_for_requests(Step& step) {
  for (MPI_Request& request : step.requests) check_call(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

void create_window(Step& step) {
  const auto bytes = static_cast<MPI_Aint>(step.output.size() * sizeof(int));
  int* base = nullptr;
  check_call(step.index % 3 == 0 ? MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, step.comm,
                                                    &base, &step.window)
                                 : MPI_Win_create(step.output.data(), bytes, sizeof(int),
                                                  MPI_INFO_NULL, step.comm, &step.window));
  MPI_Win_set_errhandler(step.window, MPI_ERRORS_RETURN);
}

TEST(Recovery, Messages) {
  run_with_failures([](Step& step) {
    check_call(MPI_Irecv(step.output.data(), step.count, MPI_INT, step.previous, 0, step.comm,
                         &step.requests[0]));
    check_call(MPI_Issend(step.input.data(), step.count, MPI_INT, step.next, 0, step.comm,
                          &step.requests[1]));
    wait_for_requests(step);
    step.expect_output(step.index + step.previous);
    check_call(MPI_Sendrecv(step.input.data(), step.count, MPI_INT, step.previous, 1,
                            step.output.data(), step.count, MPI_INT, MPI_ANY_SOURCE, 1, step.comm,
                            MPI_STATUS_IGNORE));
    step.expect_output(step.index + step.next);
  });
}

TEST(Recovery, Collectives) {
  run_with_failures([](Step& step) {
    const int root = step.index % step.size;
    int* input = step.input.data();
    int* output = step.output.data();
    check_call(MPI_Alltoall(input, step.count, MPI_INT, output, step.count, MPI_INT, step.comm));
    step.expect_all_blocks();
    check_call(MPI_Allgather(input, step.count, MPI_INT, output, step.count, MPI_INT, step.comm));
    step.expect_all_blocks();
    check_call(
        MPI_Gather(input, step.count, MPI_INT, output, step.count, MPI_INT, root, step.comm));
    if (step.rank == root) step.expect_all_blocks();
    check_call(
        MPI_Scatter(input, step.count, MPI_INT, output, step.count, MPI_INT, root, step.comm));
    step.expect_output(step.index + root);
    check_call(MPI_Reduce(input, output, step.count, MPI_INT, MPI_SUM, root, step.comm));
    if (step.rank == root) step.expect_output(step.get_sum());
    check_call(MPI_Reduce_scatter_block(input, output, step.count, MPI_INT, MPI_SUM, step.comm));
    step.expect_output(step.get_sum());
    check_call(MPI_Scan(input, output, step.count, MPI_INT, MPI_MAX, step.comm));
    step.expect_output(step.index + step.rank);
    check_call(MPI_Barrier(step.comm));
  });
}

TEST(Recovery, NonblockingCollectives) {
  run_with_failures([](Step& step) {
    check_call(MPI_Iallreduce(step.input.data(), step.output.data(), step.count, MPI_INT, MPI_SUM,
                              step.comm, &step.requests[0]));
    check_call(MPI_Bcast_init(step.rank == 0 ? step.input.data() : &step.output[step.count],
                              step.count, MPI_INT, 0, step.comm, MPI_INFO_NULL, &step.requests[1]));
    check_call(MPI_Start(&step.requests[1]));
    wait_for_requests(step);
    step.expect_output(step.get_sum());
    if (step.rank != 0) step.expect_output(step.index, 1);
  });
}

TEST(Recovery, Constructors) {
  run_with_failures([](Step& step) {
    const int degree = 1;
    check_call(MPI_Comm_split(step.comm, step.rank % 2, 0, &step.children[0]));
    check_call(MPI_Dist_graph_create(step.comm, 1, &step.rank, &degree, &step.next, &degree,
                                     MPI_INFO_NULL, 0, &step.children[1]));
    check_call(MPI_Neighbor_allgather(step.input.data(), step.count, MPI_INT, step.output.data(),
                                      step.count, MPI_INT, step.children[1]));
    step.expect_output(step.index + step.previous);
  });
}

TEST(Recovery, ReorderingConstructors) {
  run_with_failures([](Step& step) {
    const int size = step.size, periodic = 1;
    check_call(MPI_Cart_create(step.comm, 1, &size, &periodic, 1, &step.children[0]));
    const int source = (step.rank + size / 2) % size,
              destination = (step.rank + size - size / 2) % size;
    check_call(MPI_Dist_graph_create_adjacent(step.comm, 1, &source, MPI_UNWEIGHTED, 1,
                                              &destination, MPI_UNWEIGHTED, MPI_INFO_NULL, 1,
                                              &step.children[1]));
    int vertex = -1, received = -1;
    MPI_Comm_rank(step.children[1], &vertex);
    check_call(
        MPI_Neighbor_allgather(&vertex, 1, MPI_INT, &received, 1, MPI_INT, step.children[1]));
    EXPECT_EQ(received, (vertex + size / 2) % size);
  });
}

// Under an exclusive lock, a rank must read back what it wrote.
TEST(Recovery, Locks) {
  run_with_failures([](Step& step) {
    create_window(step);
    for (int repetition = 0; repetition < 20; ++repetition) {
      const int target = repetition % step.size;
      check_call(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, step.window));
      check_call(MPI_Put(step.input.data(), step.count, MPI_INT, target, step.count, step.count,
                         MPI_INT, step.window));
      check_call(MPI_Win_flush(target, step.window));
      check_call(MPI_Get_accumulate(step.input.data(), step.count, MPI_INT, step.output.data(),
                                    step.count, MPI_INT, target, step.count, step.count, MPI_INT,
                                    MPI_SUM, step.window));
      check_call(MPI_Win_unlock(target, step.window));
      step.expect_output(step.index + step.rank);
    }
  });
}

TEST(Recovery, Fences) {
  run_with_failures([](Step& step) {
    create_window(step);
    check_call(MPI_Win_fence(0, step.window));
    for (int repetition = 0; repetition < 5; ++repetition) {
      check_call(MPI_Put(step.input.data(), step.count, MPI_INT, step.next, step.count, step.count,
                         MPI_INT, step.window));
      check_call(MPI_Win_fence(0, step.window));
      check_call(MPI_Get(step.output.data(), step.count, MPI_INT, step.next, step.count, step.count,
                         MPI_INT, step.window));
      check_call(MPI_Win_fence(0, step.window));
      step.expect_output(step.index + step.rank);
    }
  });
}

TEST(Recovery, Partitions) {
  run_with_failures([](Step& step) {
    check_call(MPI_Precv_init(step.output.data(), step.size, step.count, MPI_INT, step.previous, 0,
                              step.comm, MPI_INFO_NULL, &step.requests[0]));
    check_call(MPI_Psend_init(step.input.data(), step.size, step.count, MPI_INT, step.next, 0,
                              step.comm, MPI_INFO_NULL, &step.requests[1]));
    for (int repetition = 0; repetition < 3; ++repetition) {
      check_call(MPI_Startall(2, step.requests.data()));
      check_call(MPI_Pready_range(0, step.size - 1, step.requests[1]));
      wait_for_requests(step);
      for (int block = 0; block < step.size; ++block)
        step.expect_output(step.index + step.previous, block);
    }
  });
}

TEST(Recovery, Files) {
  const std::string path = testing::TempDir() + "recovery-" + std::to_string(getppid());
  run_with_failures([&](Step& step) {
    const MPI_Offset block_bytes = step.count * MPI_Offset{sizeof(int)};
    check_call(MPI_File_open(step.comm, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR,
                             MPI_INFO_NULL, &step.file));
    check_call(MPI_File_write_ordered(step.file, step.input.data(), step.count, MPI_INT,
                                      MPI_STATUS_IGNORE));
    check_call(MPI_Barrier(step.comm));
    check_call(MPI_File_read_at_all(step.file, step.next * block_bytes, step.output.data(),
                                    step.count, MPI_INT, MPI_STATUS_IGNORE));
    step.expect_output(step.index + step.next);
    check_call(MPI_File_write_shared(step.file, step.input.data(), 1, MPI_INT, MPI_STATUS_IGNORE));
  });
  std::filesystem::remove(path);
}

TEST(Recovery, TwoPhaseIo) {
  const std::string path = testing::TempDir() + "recovery-two-phase-" + std::to_string(getppid());
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "cb_buffer_size", "16384");
  run_with_failures([&](Step& step) {
    check_call(
        MPI_File_open(step.comm, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &step.file));
    MPI_Datatype cyclic_type = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_INT, 0, step.size * MPI_Aint{sizeof(int)}, &cyclic_type);
    MPI_Type_commit(&cyclic_type);
    const int error = MPI_File_set_view(step.file, step.rank * MPI_Offset{sizeof(int)}, MPI_INT,
                                        cyclic_type, "native", MPI_INFO_NULL);
    MPI_Type_free(&cyclic_type);
    check_call(error);
    check_call(MPI_File_write_at_all(step.file, 0, step.input.data(), step.count, MPI_INT,
                                     MPI_STATUS_IGNORE));
    check_call(MPI_File_read_at_all(step.file, 0, step.output.data(), step.count, MPI_INT,
                                    MPI_STATUS_IGNORE));
    step.expect_output(step.index + step.rank);
  });
  MPI_Info_free(&hints);
  std::filesystem::remove(path);
}

TEST(Recovery, Intercommunicators) {
  run_with_failures([](Step& step) {
    const bool is_first = step.rank == 0;
    auto& [group, inter] = step.children;
    check_call(MPI_Comm_split(step.comm, is_first ? 0 : 1, 0, &group));
    check_call(MPI_Intercomm_create(group, 0, step.comm, is_first ? 1 : 0, 0, &inter));
    check_call(
        MPI_Allreduce(step.input.data(), step.output.data(), step.count, MPI_INT, MPI_SUM, inter));
    step.expect_output(is_first ? step.get_sum() - step.index : step.index);
  });
}

}  // namespace
}  // namespace dunlin::test
