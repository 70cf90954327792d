// Every collective through mpi.h: in its three forms, with both widths of counts, on new
// communicators and on those that have a shared-memory context.
#include "support/mpi_test.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <ranges>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "support/test_memory.hpp"

namespace dunlin::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using Ints = std::vector<int>;

enum class Form { blocking, nonblocking, persistent };

std::vector<Mirror> mirrors;  // of the next collective's buffers

int* mirror_array(const Ints& array) { return mirrors.emplace_back(array).data<int>(); }

// Calls one of the three forms of a collective, with the program's `arguments`.
template <class Blocking, class Nonblocking, class Persistent, class... Arguments>
void call_collective(Form form, Blocking blocking, Nonblocking nonblocking, Persistent persistent,
                     Arguments... arguments) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (form == Form::blocking) {
    EXPECT_OK(blocking(arguments...));
  } else if (form == Form::nonblocking) {
    EXPECT_OK(nonblocking(arguments..., &request));
  } else {
    EXPECT_OK(persistent(arguments..., MPI_INFO_NULL, &request));
    EXPECT_OK(MPI_Start(&request));
  }
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (form == Form::persistent) MPI_Request_free(&request);
  for (const Mirror& mirror : std::exchange(mirrors, {})) mirror.download();
  start_allocator_round();
}

// Counts or displacements, as an array of whichever width a function takes.
struct CountArray {
  Ints as_int;
  std::vector<long long> as_long_long;
  std::vector<long> as_long;

  CountArray(int size, const std::function<int(int)>& generate) {
    for (int i = 0; i < size; ++i) as_int.push_back(generate(i));
    as_long_long.assign(as_int.begin(), as_int.end());
    as_long.assign(as_int.begin(), as_int.end());
  }
  struct View {
    const CountArray* array;
    operator const int*() const { return array->as_int.data(); }
    operator const long long*() const { return array->as_long_long.data(); }
    operator const long*() const { return array->as_long.data(); }
  };
  View operator*() const { return {this}; }
};

Ints generate_ints(int size, const std::function<int(int)>& generate) {
  return CountArray(size, generate).as_int;
}
int get_triangular_number(int size) { return size * (size + 1) / 2; }

#define COLLECTIVE(Key, Iname, ...)                                                             \
  (uses_large_counts                                                                            \
       ? call_collective(form, MPI_##Key##_c, MPI_##Iname##_c, MPI_##Key##_init_c, __VA_ARGS__) \
       : call_collective(form, MPI_##Key, MPI_##Iname, MPI_##Key##_init, __VA_ARGS__))

// Parameters: the form, whether to use large counts, and whether to warm up the communicator.
class Collective : public testing::TestWithParam<std::tuple<Form, bool, bool>> {
 protected:
  void SetUp() override {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    warm_up(comm);
  }
  void TearDown() override { MPI_Comm_free(&comm); }
  static void warm_up(MPI_Comm communicator) {
    for (int i = 0; std::get<2>(GetParam()) && i < 20; ++i) MPI_Barrier(communicator);
  }

  const Form form = std::get<0>(GetParam());
  const bool uses_large_counts = std::get<1>(GetParam());
  const int local_rank = get_world_rank();
  const int size = get_world_size();
  const int root = size / 2;
  // Rank i has i + 1 elements.
  const CountArray counts{size, [](int i) { return i + 1; }};
  const CountArray block_starts{size, get_triangular_number};
  const Ints local_block = Ints(local_rank + 1, local_rank);
  const Ints all_blocks = generate_ints(get_triangular_number(size), [](int generate) {
    int rank = 0;
    while (get_triangular_number(rank + 1) <= generate) ++rank;
    return rank;
  });
  MPI_Comm comm = MPI_COMM_NULL;
};

TEST_P(Collective, BarrierWaitsForAll) {
  MPI_Request token = MPI_REQUEST_NULL;
  if (local_rank == 0) MPI_Irecv(nullptr, 0, MPI_INT, size - 1, 0, comm, &token);
  if (local_rank == size - 1) MPI_Ssend(nullptr, 0, MPI_INT, 0, 0, comm);
  call_collective(form, MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, comm);
  int arrived = 0;
  MPI_Test(&token, &arrived, MPI_STATUS_IGNORE);
  EXPECT_TRUE(arrived);
}

TEST_P(Collective, BcastServesOtherTypesOfTheSameSignature) {
  MPI_Datatype strided_type = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &strided_type);
  MPI_Type_commit(&strided_type);
  for (const int count : {0, 3, 50'001}) {
    const int stride = 1 + local_rank % 2;
    const Ints expected =
        generate_ints(stride * count, [&](int i) { return i % stride ? -1 : i / stride; });
    Ints data = local_rank == root ? expected : Ints(expected.size(), -1);
    COLLECTIVE(Bcast, Ibcast, mirror_array(data), count, local_rank % 2 ? strided_type : MPI_INT,
               root, comm);
    EXPECT_EQ(data, expected);
  }
  MPI_Type_free(&strided_type);
}

TEST_P(Collective, GathersAndScatters) {
  const Ints ranks = generate_ints(size, [](int i) { return i; });
  Ints all(size, -1);
  COLLECTIVE(Gather, Igather, &local_rank, 1, MPI_INT, mirror_array(all),
             local_rank == root ? 1 : -5, local_rank == root ? MPI_INT : MPI_DATATYPE_NULL, root,
             comm);
  EXPECT_EQ(all, local_rank == root ? ranks : Ints(size, -1));
  int one = -1;
  COLLECTIVE(Scatter, Iscatter, mirror_array(all), 1, MPI_INT,
             local_rank == root ? MPI_IN_PLACE : &one, 1, MPI_INT, root, comm);
  EXPECT_EQ(one, local_rank == root ? -1 : local_rank);
  all.assign(size, local_rank);
  COLLECTIVE(Allgather, Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, mirror_array(all), 1,
             MPI_INT, comm);
  EXPECT_EQ(all, ranks);

  all.assign(get_triangular_number(size), -1);
  COLLECTIVE(Gatherv, Igatherv, mirror_array(local_block), local_rank + 1, MPI_INT,
             mirror_array(all), *counts, *block_starts, MPI_INT, root, comm);
  EXPECT_EQ(all, local_rank == root ? all_blocks : Ints(get_triangular_number(size), -1));
  Ints received_block(local_rank + 1, -1);
  COLLECTIVE(Scatterv, Iscatterv, mirror_array(all), *counts, *block_starts, MPI_INT,
             mirror_array(received_block), local_rank + 1, MPI_INT, root, comm);
  EXPECT_EQ(received_block, local_block);
  all.assign(get_triangular_number(size), -1);
  COLLECTIVE(Allgatherv, Iallgatherv, mirror_array(local_block), local_rank + 1, MPI_INT,
             mirror_array(all), *counts, *block_starts, MPI_INT, comm);
  EXPECT_EQ(all, all_blocks);
}

TEST_P(Collective, ExchangesAllToAll) {
  const Ints out = generate_ints(size, [&](int to) { return 100 * local_rank + to; });
  const Ints expected = generate_ints(size, [&](int from) { return 100 * from + local_rank; });
  const CountArray ones(size, [](int) { return 1; });
  const CountArray displacements(size, [](int i) { return i; });
  const CountArray offsets(size, [](int i) { return i * static_cast<int>(sizeof(int)); });
  const std::vector<MPI_Datatype> types(size, MPI_INT);
  for (const bool in_place : {false, true}) {
    const auto get_input = [&] { return in_place ? MPI_IN_PLACE : mirror_array(out); };
    std::array<Ints, 3> in = {out, out, out};
    COLLECTIVE(Alltoall, Ialltoall, get_input(), 1, MPI_INT, mirror_array(in[0]), 1, MPI_INT, comm);
    COLLECTIVE(Alltoallv, Ialltoallv, get_input(), *ones, *displacements, MPI_INT,
               mirror_array(in[1]), *ones, *displacements, MPI_INT, comm);
    COLLECTIVE(Alltoallw, Ialltoallw, get_input(), *ones, *offsets, types.data(),
               mirror_array(in[2]), *ones, *offsets, types.data(), comm);
    EXPECT_THAT(in, Each(expected));
  }
}

TEST_P(Collective, Reduces) {
  for (const int count : {get_triangular_number(size), 40'001}) {
    const auto get_expected_sum = [&](int ranks) {
      return generate_ints(count, [&](int i) { return (i + 1) * get_triangular_number(ranks); });
    };
    const Ints in = generate_ints(count, [&](int i) { return (i + 1) * (local_rank + 1); });
    Ints out(count);
    COLLECTIVE(Reduce, Ireduce, mirror_array(in), local_rank == root ? mirror_array(out) : nullptr,
               count, MPI_INT, MPI_SUM, root, comm);
    EXPECT_EQ(out, local_rank == root ? get_expected_sum(size) : Ints(count));
    out = in;
    COLLECTIVE(Allreduce, Iallreduce, MPI_IN_PLACE, mirror_array(out), count, MPI_INT, MPI_SUM,
               comm);
    EXPECT_EQ(out, get_expected_sum(size));
    COLLECTIVE(Scan, Iscan, mirror_array(in), mirror_array(out), count, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(out, get_expected_sum(local_rank + 1));
    COLLECTIVE(Exscan, Iexscan, mirror_array(in), mirror_array(out), count, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(out, get_expected_sum(local_rank == 0 ? 1 : local_rank));

    out.assign(count / size, 0);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, mirror_array(in), mirror_array(out),
               count / size, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(out, generate_ints(count / size, [&](int i) {
                return (count / size * local_rank + i + 1) * get_triangular_number(size);
              }));
    out.assign(local_rank + 1, 0);
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, mirror_array(in), mirror_array(out), *counts,
               MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(out, generate_ints(local_rank + 1, [&](int i) {
                return (get_triangular_number(local_rank) + i + 1) * get_triangular_number(size);
              }));
  }
}

// On a ring of one or two ranks, both neighbors are the same rank.
TEST_P(Collective, ExchangesWithNeighbors) {
  const std::array dims = {size, 1};
  const std::array periods = {1, 0};
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(comm, 2, dims.data(), periods.data(), 0, &grid);
  const int previous_rank = (local_rank + size - 1) % size;
  const int next_rank = (local_rank + 1) % size;
  const Ints out = generate_ints(4, [&](int i) { return 10 * local_rank + i; });
  const CountArray ones(4, [](int) { return 1; });
  const CountArray displacements(4, [](int i) { return i; });
  const CountArray offsets(4, [](int i) { return i * static_cast<int>(sizeof(int)); });
  const std::vector<MPI_Datatype> types(4, MPI_INT);

  std::vector<Ints> in(2, Ints(4, -1));
  COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, &local_rank, 1, MPI_INT, mirror_array(in[0]),
             1, MPI_INT, grid);
  COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, &local_rank, 1, MPI_INT,
             mirror_array(in[1]), *ones, *displacements, MPI_INT, grid);
  EXPECT_THAT(in, Each(Ints{previous_rank, next_rank, -1, -1}));
  in.assign(3, Ints(4, -1));
  COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, mirror_array(out), 1, MPI_INT,
             mirror_array(in[0]), 1, MPI_INT, grid);
  COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, mirror_array(out), *ones, *displacements,
             MPI_INT, mirror_array(in[1]), *ones, *displacements, MPI_INT, grid);
  COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, mirror_array(out), *ones, *offsets,
             types.data(), mirror_array(in[2]), *ones, *offsets, types.data(), grid);
  EXPECT_THAT(in, Each(Ints{10 * previous_rank + 1, 10 * next_rank, -1, -1}));
  MPI_Comm_free(&grid);
}

// The even ranks are one group, and the odd ones the other.
TEST_P(Collective, WorksOnIntercommunicators) {
  if (size == 1) return;
  MPI_Comm local = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(comm, local_rank % 2, local_rank, &local);
  MPI_Intercomm_create(local, 0, comm, 1 - local_rank % 2, 0, &inter);
  warm_up(inter);
  const int local_size = (size + 1 - local_rank % 2) / 2;
  const int remote_size = size - local_size;
  const Ints remote = generate_ints(remote_size, [&](int i) { return 2 * i + 1 - local_rank % 2; });
  const int remote_sum = std::accumulate(remote.begin(), remote.end(), 0);
  const int last_even = (size - 1) / 2 * 2;
  const int from = local_rank % 2            ? last_even / 2
                   : local_rank == last_even ? MPI_ROOT
                                             : MPI_PROC_NULL;

  call_collective(form, MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, inter);
  int value = local_rank;
  COLLECTIVE(Bcast, Ibcast, &value, 1, MPI_INT, from, inter);
  EXPECT_EQ(value, local_rank % 2 ? last_even : local_rank);
  value = -1;
  COLLECTIVE(Reduce, Ireduce, local_rank % 2 ? &local_rank : nullptr, &value, 1, MPI_INT, MPI_SUM,
             from, inter);
  EXPECT_EQ(value, from == MPI_ROOT ? remote_sum : -1);
  COLLECTIVE(Allreduce, Iallreduce, &local_rank, &value, 1, MPI_INT, MPI_SUM, inter);
  EXPECT_EQ(value, remote_sum);

  Ints all(remote_size, -1);
  COLLECTIVE(Gather, Igather, &local_rank, 1, MPI_INT, mirror_array(all), 1, MPI_INT, from, inter);
  EXPECT_EQ(all, from == MPI_ROOT ? remote : Ints(remote_size, -1));
  value = -1;
  COLLECTIVE(Scatter, Iscatter, mirror_array(all), 1, MPI_INT, &value, 1, MPI_INT, from, inter);
  EXPECT_EQ(value, local_rank % 2 ? local_rank : -1);
  COLLECTIVE(Allgather, Iallgather, &local_rank, 1, MPI_INT, mirror_array(all), 1, MPI_INT, inter);
  EXPECT_EQ(all, remote);
  COLLECTIVE(Alltoall, Ialltoall, mirror_array(remote), 1, MPI_INT, mirror_array(all), 1, MPI_INT,
             inter);
  EXPECT_THAT(all, Each(local_rank));
  const Ints vector(local_size * remote_size, local_rank);
  COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, mirror_array(vector), mirror_array(all),
             remote_size, MPI_INT, MPI_SUM, inter);
  EXPECT_THAT(all, Each(remote_sum));

  EXPECT_CLASS(MPI_Scan(&local_rank, &value, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&local);
}

INSTANTIATE_TEST_SUITE_P(All, Collective,
                         testing::Combine(testing::Values(Form::blocking, Form::nonblocking,
                                                          Form::persistent),
                                          testing::Bool(), testing::Bool()));

// The ranks try both copy methods during such a loop, and need not change in the same call.
TEST(Tuning, ResultsDoNotDependOnTheCopyMethod) {
  constexpr int count = 10'000;
  const int size = get_world_size();
  const int rank = get_world_rank();
  int* input = nullptr;
  EXPECT_OK(MPI_Alloc_mem(size * count * sizeof(int), MPI_INFO_NULL, &input));
  Ints output(size * count);
  for (int round = 0; round < 30; ++round) {
    std::fill_n(input, size * count, round + rank);
    EXPECT_OK(MPI_Allreduce(input, output.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    EXPECT_EQ(std::count(output.data(), output.data() + count,
                         size * round + get_triangular_number(size - 1)),
              count);
    EXPECT_OK(MPI_Alltoall(input, count, MPI_INT, output.data(), count, MPI_INT, MPI_COMM_WORLD));
    for (int source = 0; source < size; ++source)
      EXPECT_EQ(
          std::count(&output[source * count], &output[source * count] + count, round + source),
          count);
  }
  MPI_Free_mem(input);
}

// The output of all ranks is large enough that both store modes and both copy methods are timed.
TEST(Tuning, ResultsDoNotDependOnTheStoreMode) {
  const int size = get_world_size();
  const int rank = get_world_rank();
  const int count = (1'100'000 / (size * size)) | 1;
  Ints input(size * count);
  Ints output(size * count);
  const auto expect_blocks = [&](int first_value) {
    for (int source = 0; source < size; ++source) {
      const auto expected = std::views::iota(first_value + source) | std::views::take(count);
      EXPECT_TRUE(std::ranges::equal(std::span(output).subspan(source * count, count), expected));
    }
  };
  for (int round = 0; round < 26; ++round) {
    std::ranges::iota(input, round + rank);
    EXPECT_OK(
        MPI_Alltoall(input.data(), count, MPI_INT, output.data(), count, MPI_INT, MPI_COMM_WORLD));
    expect_blocks(round + rank * count);
    std::ranges::iota(input, rank - round);
    EXPECT_OK(
        MPI_Allgather(input.data(), count, MPI_INT, output.data(), count, MPI_INT, MPI_COMM_WORLD));
    expect_blocks(-round);
  }
}

TEST(Requests, PersistentRequestsStartInAnyOrder) {
  const int local_rank = get_world_rank();
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  std::array<MPI_Request, 2> requests{};
  for (const int i : {0, 1}) {
    MPI_Allreduce_init(&in[i], &out[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[i]);
  }
  for (int round = 0; round < 300; ++round) {
    in = {round, -round};
    MPI_Start(&requests[local_rank % 2]);
    MPI_Start(&requests[1 - local_rank % 2]);
    EXPECT_OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    EXPECT_EQ(out, (std::array{round * get_world_size(), -round * get_world_size()}));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Keeps the right operand, so only rank order gives the last rank's value.
void keep_right(void* /*in*/, void* /*inout*/, int* /*count*/, MPI_Datatype* /*type*/) {}

TEST(Requests, OutliveTheirCommunicatorTypeAndOperation) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Op op = MPI_OP_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Op_create(keep_right, 0, &op);
  std::vector<Ints> data(200, Ints(2, get_world_rank()));
  std::vector<MPI_Request> requests(data.size());
  for (std::size_t i = 0; i < data.size(); ++i) {
    MPI_Iallreduce(MPI_IN_PLACE, data[i].data(), 1, pair, op, comm, &requests[i]);
  }
  MPI_Op_free(&op);
  MPI_Type_free(&pair);
  MPI_Comm_free(&comm);
  for (std::size_t i = data.size(); i-- > 0;) EXPECT_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
  EXPECT_THAT(data, Each(Each(get_world_size() - 1)));
}

TEST(Threads, EachRunsCollectivesOnItsOwnCommunicator) {
  std::array<MPI_Comm, 3> comms{};
  std::vector<std::jthread> threads;
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (MPI_Comm& comm : comms) {
    threads.emplace_back([&comm] {
      for (int round = 0; round < 150; ++round) {
        Ints data(round * 20, round);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibarrier(comm, &request);
        MPI_Allreduce(MPI_IN_PLACE, data.data(), round * 20, MPI_INT, MPI_SUM, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(data, Ints(data.size(), round * get_world_size()));
      }
      MPI_Comm_free(&comm);
    });
  }
}

TEST(Errors, InvalidArgumentsAreRejected) {
  MPI_Comm world = MPI_COMM_WORLD;
  int a = 0;
  int b = 0;
  const Ints negative(get_world_size(), -1);
  EXPECT_CLASS(MPI_Bcast(&a, 1, MPI_INT, get_world_size(), world), MPI_ERR_ROOT);
  EXPECT_CLASS(MPI_Bcast(&a, -1, MPI_INT, 0, world), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Allreduce(&a, &a, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Allreduce(&a, &b, 1, MPI_FLOAT, MPI_BAND, world), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Allreduce(&a, &b, 1, MPI_INT, MPI_REPLACE, world), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Reduce_scatter(&a, &b, negative.data(), MPI_INT, MPI_SUM, world), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Neighbor_allgather(&a, 1, MPI_INT, &b, 1, MPI_INT, world), MPI_ERR_TOPOLOGY);
}

// All ranks' error messages from `erroneous_call`. The communicator must remain usable.
std::string collect_errors(int calls_before, const std::function<int(MPI_Comm)>& erroneous_call) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int i = 0; i < calls_before; ++i) MPI_Barrier(comm);
  std::string local_message = get_error_message(erroneous_call(comm));
  local_message.resize(MPI_MAX_ERROR_STRING, ' ');
  std::string all(get_world_size() * local_message.size(), ' ');
  EXPECT_OK(MPI_Allgather(local_message.data(), MPI_MAX_ERROR_STRING, MPI_CHAR, all.data(),
                          MPI_MAX_ERROR_STRING, MPI_CHAR, comm));
  MPI_Comm_free(&comm);
  return all;
}

TEST(Errors, AMismatchNamesBothCalls) {
  if (get_world_size() == 1) return;
  const bool is_mismatched = get_world_rank() == get_world_size() - 1;
  Ints data(200);
  for (const int calls_before : {0, 20}) {
    EXPECT_THAT(collect_errors(calls_before,
                               [&](MPI_Comm comm) {
                                 return is_mismatched ? MPI_Bcast(data.data(), 1, MPI_INT, 0, comm)
                                                      : MPI_Allreduce(MPI_IN_PLACE, data.data(), 1,
                                                                      MPI_INT, MPI_SUM, comm);
                               }),
                AllOf(HasSubstr("MPI_Bcast"), HasSubstr("MPI_Allreduce")));
    EXPECT_THAT(collect_errors(calls_before,
                               [&](MPI_Comm comm) {
                                 return MPI_Bcast(data.data(), is_mismatched ? 200 : 100, MPI_INT,
                                                  0, comm);
                               }),
                AllOf(HasSubstr("800 bytes"), HasSubstr("400 bytes")));
    // Every rank passes another rank as the root.
    EXPECT_THAT(
        collect_errors(calls_before,
                       [&](MPI_Comm comm) {
                         return MPI_Bcast(data.data(), 1, MPI_INT,
                                          is_mismatched ? 0 : get_world_size() - 1, comm);
                       }),
        AllOf(HasSubstr("root 0"), HasSubstr("root " + std::to_string(get_world_size() - 1))));
  }
}

TEST(Errors, AMismatchNamesBothOperationsAndTypes) {
  if (get_world_size() == 1) return;
  const bool is_mismatched = get_world_rank() == get_world_size() - 1;
  Ints data(5000);
  for (const int calls_before : {0, 20}) {
    for (const int count : {1, 5000}) {
      const auto collect = [&](MPI_Datatype type, MPI_Op op) {
        return collect_errors(calls_before, [&](MPI_Comm comm) {
          return MPI_Allreduce(MPI_IN_PLACE, data.data(), count, is_mismatched ? type : MPI_INT,
                               is_mismatched ? op : MPI_SUM, comm);
        });
      };
      EXPECT_THAT(collect(MPI_INT, MPI_MAX), AllOf(HasSubstr("MPI_MAX"), HasSubstr("MPI_SUM")));
      EXPECT_THAT(collect(MPI_FLOAT, MPI_SUM),
                  AllOf(HasSubstr("4-byte reals"), HasSubstr("4-byte integers")));
    }
  }
}

TEST(Errors, PackedAndEquivalentTypesAreNoMismatch) {
  const std::array<std::pair<MPI_Datatype, int>, 4> forms{
      {{MPI_INT, 2}, {MPI_PACKED, 8}, {MPI_2INT, 1}, {MPI_UINT32_T, 2}}};
  for (int round = 0; round < 24; ++round) {
    const auto [type, count] = forms[(round + get_world_rank()) % forms.size()];
    Ints data(2, get_world_rank() == 0 ? round : -1);
    EXPECT_OK(MPI_Bcast(data.data(), count, type, 0, MPI_COMM_WORLD));
    EXPECT_EQ(data, Ints(2, round));
    EXPECT_OK(
        MPI_Bcast(nullptr, 0, get_world_rank() == 0 ? MPI_INT : MPI_DOUBLE, 0, MPI_COMM_WORLD));
  }
}

TEST(Errors, AnAlltoallvBlockMayBeShortButNotLong) {
  const int size = get_world_size();
  if (size == 1) return;
  Ints displacements(size);
  for (int i = 0; i < size; ++i) displacements[i] = 3 * i;
  const auto send_to_last = [&](int count, MPI_Comm comm) {
    const Ints out(3 * size, 7);
    const Ints expected(size, 2);
    Ints in(3 * size);
    Ints sent = expected;
    if (get_world_rank() == 0) sent.back() = count;
    const int code = MPI_Alltoallv(out.data(), sent.data(), displacements.data(), MPI_INT,
                                   in.data(), expected.data(), displacements.data(), MPI_INT, comm);
    if (count == 1) {
      EXPECT_EQ(in[1], get_world_rank() == size - 1 ? 0 : 7);
    }
    EXPECT_EQ(in[2], 0);
    return code;
  };
  EXPECT_THAT(collect_errors(20, [&](MPI_Comm comm) { return send_to_last(1, comm); }),
              testing::Not(HasSubstr("MPI_ERR")));
  EXPECT_THAT(collect_errors(20, [&](MPI_Comm comm) { return send_to_last(3, comm); }),
              AllOf(HasSubstr("rank 0 sent more than the 8 bytes"), HasSubstr("MPI_ERR_TRUNCATE")));
}

TEST(Errors, AllRanksDetectCallsInTheWrongOrder) {
  if (get_world_size() == 1) return;
  const auto erroneous_call = [](MPI_Comm comm) {
    int flag = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    int barrier = get_world_rank() != 0 ? MPI_Barrier(comm) : MPI_SUCCESS;
    int allreduce = MPI_Iallreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_BAND, comm, &request);
    if (get_world_rank() == 0) barrier = MPI_Barrier(comm);
    if (allreduce == MPI_SUCCESS) allreduce = MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_NE(barrier, MPI_SUCCESS);
    EXPECT_NE(allreduce, MPI_SUCCESS);
    return allreduce;
  };
  for (const int calls_before : {0, 20}) {
    EXPECT_THAT(collect_errors(calls_before, erroneous_call),
                AllOf(HasSubstr("MPI_Iallreduce"), HasSubstr("MPI_Barrier")));
  }
}

}  // namespace
}  // namespace dunlin::test
