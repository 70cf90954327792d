// Device buffers through mpi.h. The collective, RMA and partitioned tests run with them too.
#include "support/mpi_test.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <format>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "support/pvar.hpp"
#include "support/test_memory.hpp"

namespace dunlin::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using Ints = std::vector<int>;

int get_next_rank() { return (get_world_rank() + 1) % get_world_size(); }
int get_previous_rank() { return (get_world_rank() + get_world_size() - 1) % get_world_size(); }

// Null with a real driver.
template <class Function>
Function* find_mock_function(const char* name) {
  return reinterpret_cast<Function*>(find_driver_function(name));
}

bool is_single_node() {
  MPI_Comm node = MPI_COMM_NULL;
  int size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &size);
  MPI_Comm_free(&node);
  return size == get_world_size();
}

// `count` consecutive values in one of three layouts. Other elements are -1.
class Message {
 public:
  enum Layout { contiguous, strided, irregular };

  Message(int count, Layout layout, Allocator allocator)
      : indexes_(count), values_(3 * count + 2, -1) {
    for (int i = 0; i < count; ++i)
      indexes_[i] = std::array{i + 1, 2 * i, 3 * i + i * 7 % 11 % 3}[layout];
    MPI_Type_create_indexed_block(count, 1, indexes_.data(), MPI_INT, &type);
    MPI_Type_commit(&type);
    mirror = Mirror(values_, allocator);
  }
  Message(const Message&) = delete;
  ~Message() { MPI_Type_free(&type); }

  void fill(int first_value) {
    std::ranges::copy(make_values(first_value, indexes_.size()), values_.begin());
    mirror.upload();
  }
  bool has_values(int first_value, std::size_t count = SIZE_MAX) const {
    mirror.download();
    return values_ == make_values(first_value, std::min(count, indexes_.size()));
  }

  MPI_Datatype type = MPI_DATATYPE_NULL;
  Mirror mirror;

 private:
  Ints make_values(int first_value, std::size_t count) const {
    Ints values(values_.size(), -1);
    for (std::size_t i = 0; i < count; ++i) values[indexes_[i]] = first_value++;
    return values;
  }

  Ints indexes_;
  Ints values_;
};

void exchange_in_ring(const Message& sent, const Message& received) {
  EXPECT_OK(MPI_Sendrecv(sent.mirror.data(), 1, sent.type, get_next_rank(), 0,
                         received.mirror.data(), 1, received.type, get_previous_rank(), 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

// It runs first.
TEST(Startup, HostCallsCreateNoContext) {
  int value = 1;
  EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  EXPECT_EQ(MPIX_Query_cuda_support(), 1);
  constexpr int not_initialized = 3;
  void* context = nullptr;
  EXPECT_EQ(reinterpret_cast<int (*)(void**)>(find_driver_function("cuCtxGetCurrent"))(&context),
            not_initialized);
}

TEST(Startup, TheMemoryKindsIncludeCuda) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_memory_alloc_kinds", "rocm,cuda:managed");
  EXPECT_OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
  MPI_Info_free(&info);
  MPI_Session_get_info(session, &info);
  std::array<char, 100> kinds{};
  int size = kinds.size();
  int is_found = 0;
  MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &size, kinds.data(), &is_found);
  EXPECT_STREQ(kinds.data(), "mpi,system,cuda,cuda:managed");
  MPI_Info_free(&info);
  MPI_Session_finalize(&session);
}

TEST(Messages, OfRandomKindsLayoutsAndSizesArriveInOrder) {
  std::mt19937 common_random(1);
  std::mt19937 random(get_world_rank());
  for (int round = 0; round < 40; ++round, start_allocator_round()) {
    std::deque<Message> sent;
    std::deque<Message> received;
    for (int i = 1 + static_cast<int>(common_random() % 5); i > 0; --i) {
      const int max_count = std::array{
          1, 100, 5'000, 5'000, 30'000, round % 8 ? 30'000 : 900'000}[common_random() % 6];
      const int count = static_cast<int>(common_random() % (max_count + 1));
      sent.emplace_back(count, Message::Layout(random() % 3), pick_allocator());
      sent.back().fill(round + static_cast<int>(sent.size()));
      received.emplace_back(count, Message::Layout(random() % 3), pick_allocator());
    }
    std::vector<MPI_Request> requests;
    const auto post_receives = [&] {
      for (const Message& message : received) {
        EXPECT_OK(MPI_Irecv(message.mirror.data(), 1, message.type, get_previous_rank(), 0,
                            MPI_COMM_WORLD, &requests.emplace_back()));
      }
    };
    const bool is_expected = round % 3 != 0;
    if (is_expected) post_receives();
    for (const Message& message : sent) {
      EXPECT_OK((random() % 4 ? MPI_Isend : MPI_Issend)(message.mirror.data(), 1, message.type,
                                                        get_next_rank(), 0, MPI_COMM_WORLD,
                                                        &requests.emplace_back()));
    }
    if (!is_expected) {
      MPI_Probe(get_previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      post_receives();
    }
    EXPECT_OK(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
    for (int i = 0; i < std::ssize(received); ++i)
      EXPECT_TRUE(received[i].has_values(round + i + 1)) << round << ", " << i;
  }
}

TEST(Messages, PersistentRequestsSendTheCurrentData) {
  for (const int count : {10, 50'000}) {
    for (const auto layout : {Message::contiguous, Message::irregular}) {
      Message sent(count, layout, Allocator::device);
      const Message received(count, layout, Allocator::device);
      std::array<MPI_Request, 2> requests{};
      MPI_Send_init(sent.mirror.data(), 1, sent.type, get_next_rank(), 0, MPI_COMM_WORLD,
                    &requests[0]);
      MPI_Recv_init(received.mirror.data(), 1, received.type, get_previous_rank(), 0,
                    MPI_COMM_WORLD, &requests[1]);
      for (int round = 0; round < 3; ++round) {
        sent.fill(round);
        EXPECT_OK(MPI_Startall(2, requests.data()));
        EXPECT_OK(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
        EXPECT_TRUE(received.has_values(round));
      }
      for (MPI_Request& request : requests) MPI_Request_free(&request);
    }
  }
}

TEST(Messages, MayBeShortOrTruncated) {
  for (const int count : {10, 50'000}) {
    for (const int receive_count : {count - 3, count + 3}) {
      Message sent(count, Message::contiguous, Allocator::device);
      const Message received(receive_count, Message::strided, Allocator::device);
      sent.fill(5);
      EXPECT_CLASS(
          MPI_Sendrecv(sent.mirror.data(), 1, sent.type, get_next_rank(), 0, received.mirror.data(),
                       1, received.type, get_previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
          receive_count < count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
      EXPECT_TRUE(received.has_values(5, count));
    }
  }
}

TEST(Messages, CanBeCancelledReplacedAndBuffered) {
  Message message(100, Message::strided, Allocator::device);
  message.fill(get_world_rank());
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  int is_cancelled = 0;
  MPI_Isend(message.mirror.data(), 1, message.type, get_next_rank(), 1, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  EXPECT_OK(MPI_Wait(&request, &status));
  MPI_Test_cancelled(&status, &is_cancelled);
  EXPECT_TRUE(is_cancelled);

  EXPECT_OK(MPI_Sendrecv_replace(message.mirror.data(), 1, message.type, get_next_rank(), 0,
                                 get_previous_rank(), 0, MPI_COMM_WORLD, &status));
  EXPECT_TRUE(message.has_values(get_previous_rank()));

  const Ints storage(1000);
  const Mirror attached(storage, Allocator::device);
  MPI_Buffer_attach(attached.data(), 4000);
  EXPECT_OK(
      MPI_Bsend(message.mirror.data(), 1, message.type, get_previous_rank(), 0, MPI_COMM_WORLD));
  EXPECT_OK(MPI_Recv(message.mirror.data(), 1, message.type, get_next_rank(), 0, MPI_COMM_WORLD,
                     &status));
  EXPECT_TRUE(message.has_values(get_world_rank()));
  void* detached = nullptr;
  int detached_size = 0;
  MPI_Buffer_detach(static_cast<void*>(&detached), &detached_size);
}

TEST(Messages, AHaloExchangeWaitsForTheDeviceOncePerDirection) {
  constexpr int message_count = 12;
  const Ints values(message_count * 100, get_world_rank());
  Ints results(values.size(), -1);
  const Mirror sent(values, Allocator::device);
  const Mirror received(results, Allocator::device);
  std::array<MPI_Request, 2 * message_count> requests{};
  Pvar synchronizations("device_synchronizations");
  for (int i = 0; i < message_count; ++i) {
    MPI_Isend(sent.data<int>() + 100 * i, 100, MPI_INT, get_next_rank(), i, MPI_COMM_WORLD,
              &requests[i]);
  }
  // The probe makes no progress if its message has arrived, and the sends would stay unsubmitted.
  EXPECT_OK(MPI_Waitall(message_count, requests.data(), MPI_STATUSES_IGNORE));
  MPI_Probe(get_previous_rank(), message_count - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < message_count; ++i) {
    MPI_Irecv(received.data<int>() + 100 * i, 100, MPI_INT, get_previous_rank(), i, MPI_COMM_WORLD,
              &requests[message_count + i]);
  }
  EXPECT_OK(MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(synchronizations.read_and_reset(), 2U);
  received.download();
  EXPECT_THAT(results, Each(get_previous_rank()));
}

TEST(Ipc, AReallocatedAddressIsMappedAgainAndUnusedMappingsAreClosed) {
  for (int round = 0; round < 5; ++round) {
    Message sent(300'000, Message::contiguous, Allocator::device);
    const Message received(300'000, Message::contiguous, Allocator::device);
    sent.fill(round);
    exchange_in_ring(sent, received);
    EXPECT_TRUE(received.has_values(round));
  }
  const auto count_imports = find_mock_function<int()>("mock_cuda_count_imports");
  while (count_imports && count_imports() > 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

// Rank 0 waits outside MPI for a signal that rank 1 sends once it has the message.
TEST(Ipc, AReceiverCopiesWhileTheSenderComputes) {
  if (!is_single_node() || std::getenv("MOCK_CUDA_PEER_ACCESS")) return;
  Message message(50'000, Message::contiguous, Allocator::device);
  MPI_Win window = MPI_WIN_NULL;
  int* flag = nullptr;
  MPI_Win_allocate_shared(get_world_rank() == 0 ? sizeof(int) : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                          static_cast<void*>(&flag), &window);
  MPI_Aint size = 0;
  int unit = 0;
  MPI_Win_shared_query(window, 0, &size, &unit, static_cast<void*>(&flag));
  const std::atomic_ref<int> is_received(*flag);
  if (get_world_rank() == 0) is_received = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (get_world_rank() == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    message.fill(3);
    MPI_Isend(message.mirror.data(), 1, message.type, 1, 0, MPI_COMM_WORLD, &request);
    while (!is_received) std::this_thread::yield();
    EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  } else if (get_world_rank() == 1) {
    EXPECT_OK(
        MPI_Recv(message.mirror.data(), 1, message.type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    is_received = 1;
    EXPECT_TRUE(message.has_values(3));
  }
  MPI_Win_free(&window);
}

TEST(Collectives, SmallSumsHaveTheSameBitsOnEveryPathAndSoonRunOnTheDevice) {
  std::mt19937 random(get_world_rank());
  std::vector<float> input(300);
  for (float& value : input) value = std::uniform_real_distribution<float>(-1, 1)(random);
  std::vector<float> expected(input.size());
  std::vector<float> output(input.size());
  MPI_Allreduce(input.data(), expected.data(), 300, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  const Mirror device_input(input, Allocator::device);
  const Mirror device_output(output, Allocator::device);
  Pvar launches("device_launches");
  for (int call = 0; call < 100; ++call) {
    std::ranges::fill(output, 0);
    device_output.upload();
    EXPECT_OK(MPI_Allreduce(device_input.data(), device_output.data(), 300, MPI_FLOAT, MPI_SUM,
                            MPI_COMM_WORLD));
    device_output.download();
    EXPECT_EQ(output, expected) << call;
  }
  if (is_single_node() && !std::getenv("MOCK_CUDA_PEER_ACCESS") && get_world_rank() == 0) {
    EXPECT_GT(launches.read_and_reset(), 20U);
  }
}

TEST(Collectives, LargeBlocksMoveInPlaceAndBetweenLayouts) {
  const int rank = get_world_rank();
  const int size = get_world_size();
  constexpr int count = 270'000;
  const auto generate = [&](int block_count, auto get_value) {
    Ints values(std::size_t{count} * block_count);
    for (int i = 0; i < std::ssize(values); ++i)
      values[i] = get_value(i / count) * count + i % count;
    return values;
  };
  const auto check_call = [&](const Ints& input, const Ints& expected, auto call) {
    Ints data = input;  // NOLINT(performance-unnecessary-copy-initialization): `download` writes it
    const Mirror mirror(data);
    EXPECT_OK(call(mirror.data<int>()));
    mirror.download();
    EXPECT_TRUE(data == expected);
  };
  const Ints own_block = generate(1, [&](int) { return rank; });
  const Ints all_blocks = generate(size, [](int block) { return block; });
  const Ints own_of_all = generate(size, [&](int block) { return block == rank ? rank : -1; });
  for (int round = 0; round < 2; ++round, start_allocator_round()) {
    check_call(own_of_all, all_blocks, [&](int* data) {
      return MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, data, count, MPI_INT, MPI_COMM_WORLD);
    });
    check_call(own_of_all, rank == 1 ? all_blocks : own_of_all, [&](int* data) {
      return MPI_Gather(Mirror(own_block).data(), count, MPI_INT, data, count, MPI_INT, 1,
                        MPI_COMM_WORLD);
    });
    Message block(count, round ? Message::irregular : Message::strided, pick_allocator());
    EXPECT_OK(MPI_Scatter(Mirror(all_blocks).data(), count, MPI_INT, block.mirror.data(), 1,
                          block.type, 1, MPI_COMM_WORLD));
    EXPECT_TRUE(block.has_values(rank * count));
    check_call(generate(size, [&](int to) { return rank * size + to; }),
               generate(size, [&](int from) { return from * size + rank; }), [&](int* data) {
                 return MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, data, count, MPI_INT,
                                     MPI_COMM_WORLD);
               });
    Ints scattered = all_blocks;
    std::ranges::transform(own_block, scattered.begin(), [&](int value) { return value * size; });
    check_call(all_blocks, scattered, [&](int* data) {
      return MPI_Reduce_scatter_block(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    });
    check_call(own_block, generate(1, [&](int) { return std::max(rank - 1, 0); }), [&](int* data) {
      return MPI_Exscan(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    });
  }
}

TEST(Collectives, ReducePairsAndWithUserFunctions) {
  struct Pair {
    double value;
    int index;
  };
  constexpr int count = 9'000;
  std::vector<Pair> pairs(count);
  for (int i = 0; i < count; ++i)
    pairs[i] = {i % get_world_size() == get_world_rank() ? 1.0 : 0.0, get_world_rank()};
  const Mirror pair_mirror(pairs, Allocator::device);
  EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, pair_mirror.data(), count, MPI_DOUBLE_INT, MPI_MAXLOC,
                          MPI_COMM_WORLD));
  pair_mirror.download();
  for (int i = 0; i < count; ++i) ASSERT_EQ(pairs[i].index, i % get_world_size());

  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* inout, int* length, MPI_Datatype*) {
        for (int i = 0; i < *length; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
      },
      1, &op);
  const Ints ones(20'000, 1);
  Ints sums(ones.size());
  const Mirror input(ones, Allocator::device);
  const Mirror output(sums, Allocator::device);
  EXPECT_OK(MPI_Allreduce(input.data(), output.data(), 20'000, MPI_INT, op, MPI_COMM_WORLD));
  EXPECT_OK(MPI_Reduce_local(input.data(), output.data(), 20'000, MPI_INT, op));
  output.download();
  EXPECT_THAT(sums, Each(get_world_size() + 1));
  MPI_Op_free(&op);
}

TEST(Files, AreWrittenFromAndReadIntoDeviceBuffers) {
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const std::string path = std::format("{}dunlin-device-{}", testing::TempDir(), pid);
  constexpr int count = 20'000;
  MPI_Datatype interleaved = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, get_world_size(), MPI_INT, &interleaved);
  MPI_Type_commit(&interleaved);
  MPI_File file = MPI_FILE_NULL;
  EXPECT_OK(MPI_File_open(MPI_COMM_WORLD, path.c_str(),
                          MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                          &file));
  for (int round = 0; round < 8; ++round) {
    const bool is_collective = round % 2 == 0;
    const bool is_interleaved = round / 2 % 2 == 0;
    EXPECT_OK(MPI_File_set_view(file, get_world_rank() * sizeof(int) * (is_interleaved ? 1 : count),
                                MPI_INT, is_interleaved ? interleaved : MPI_INT,
                                round < 4 ? "native" : "external32", MPI_INFO_NULL));
    Message written(count, Message::Layout(round % 3), Allocator::device);
    const Message read(count, Message::Layout((round + 1) % 3), Allocator::device);
    written.fill(round + get_world_rank());
    EXPECT_OK((is_collective ? MPI_File_write_at_all : MPI_File_write_at)(
        file, 0, written.mirror.data(), 1, written.type, MPI_STATUS_IGNORE));
    EXPECT_OK((is_collective ? MPI_File_read_at_all : MPI_File_read_at)(
        file, 0, read.mirror.data(), 1, read.type, MPI_STATUS_IGNORE));
    EXPECT_TRUE(read.has_values(round + get_world_rank())) << round;
  }
  MPI_File_close(&file);
  MPI_Type_free(&interleaved);
}

TEST(Packing, External32UsesDeviceBuffersOnBothSides) {
  Message source(3, Message::strided, Allocator::device);
  const Message destination(3, Message::irregular, Allocator::device);
  source.fill(1);
  std::vector<char> bytes(12);
  const Mirror packed(bytes, Allocator::device);
  MPI_Aint position = 0;
  EXPECT_OK(MPI_Pack_external("external32", source.mirror.data(), 1, source.type, packed.data(), 12,
                              &position));
  packed.download();
  EXPECT_THAT(bytes, testing::ElementsAre(0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3));
  position = 0;
  EXPECT_OK(MPI_Unpack_external("external32", packed.data(), 12, &position,
                                destination.mirror.data(), 1, destination.type));
  EXPECT_TRUE(destination.has_values(1));
}

class DriverErrors : public testing::Test {
 protected:
  static constexpr int out_of_memory = 2;
  static constexpr int launch_failed = 719;

  void SetUp() override {
    if (!inject_error) GTEST_SKIP() << "only the mock can inject errors";
  }
  void TearDown() override {
    if (inject_error) inject_error(nullptr, 0);
  }

  void (*const inject_error)(const char*, int) =
      find_mock_function<void(const char*, int)>("mock_cuda_inject_error");
};

TEST_F(DriverErrors, NameTheCallTheRankAndTheDriversMessage) {
  const Message message(10, Message::contiguous, Allocator::device);
  inject_error("cuMemcpyAsync", launch_failed);
  EXPECT_THAT(get_error_message(MPI_Send(message.mirror.data(), 1, message.type, get_next_rank(), 0,
                                         MPI_COMM_WORLD)),
              AllOf(HasSubstr("MPI_Send"), HasSubstr(std::format("rank {}", get_world_rank())),
                    HasSubstr("cuMemcpyAsync failed with CUDA_ERROR_MOCK: an error of the mock")));
}

TEST_F(DriverErrors, FailAReceiveAndLeaveTheConnectionUsable) {
  for (const int count : {10, 500'000}) {
    Message sent(count, Message::contiguous, Allocator::host);
    const Message received(count, Message::contiguous, Allocator::device);
    sent.fill(count);
    MPI_Request request = MPI_REQUEST_NULL;
    inject_error("cuEventQuery", launch_failed);
    MPI_Irecv(received.mirror.data(), 1, received.type, get_previous_rank(), 0, MPI_COMM_WORLD,
              &request);
    EXPECT_OK(MPI_Send(sent.mirror.data(), 1, sent.type, get_next_rank(), 0, MPI_COMM_WORLD));
    EXPECT_THAT(get_error_message(MPI_Wait(&request, MPI_STATUS_IGNORE)),
                HasSubstr("cuEventQuery failed"));
    inject_error(nullptr, 0);
    exchange_in_ring(sent, received);
    EXPECT_TRUE(received.has_values(count));
  }
}

TEST_F(DriverErrors, AFailedKernelFailsTheCollectiveOnAllRanks) {
  if (!is_single_node() || std::getenv("MOCK_CUDA_PEER_ACCESS")) return;
  const Ints values(300'000);
  const Mirror mirror(values, Allocator::device);
  inject_error("cuLaunchKernel", launch_failed);
  EXPECT_CLASS(
      MPI_Allreduce(MPI_IN_PLACE, mirror.data(), 300'000, MPI_INT, MPI_SUM, MPI_COMM_WORLD),
      MPI_ERR_OTHER);
}

TEST_F(DriverErrors, WithoutFreeDeviceMemoryOrIpcMessagesTakeAnotherPath) {
  for (const char* function : {"cuMemAlloc_v2", "cuIpcGetMemHandle", "cuIpcOpenMemHandle"}) {
    const bool needs_copy = function == std::string_view("cuMemAlloc_v2");
    Message sent(1'100'000, Message::contiguous,
                 needs_copy ? Allocator::stream_ordered : Allocator::device);
    const Message received(1'100'000, Message::contiguous, Allocator::device);
    sent.fill(1);
    inject_error(function, out_of_memory);
    exchange_in_ring(sent, received);
    inject_error(nullptr, 0);
    EXPECT_TRUE(received.has_values(1)) << function;
  }
}

// It runs last.
TEST(Contexts, MayBeReset) {
  int device_count = 0;
  reinterpret_cast<int (*)(int*)>(find_driver_function("cuDeviceGetCount"))(&device_count);
  const int device = get_world_rank() % device_count;
  void* context = nullptr;
  ASSERT_EQ(
      reinterpret_cast<int (*)(int)>(find_driver_function("cuDevicePrimaryCtxReset_v2"))(device),
      0);
  ASSERT_EQ(reinterpret_cast<int (*)(void**, int)>(
                find_driver_function("cuDevicePrimaryCtxRetain"))(&context, device),
            0);
  MPI_Barrier(MPI_COMM_WORLD);
  for (const int count : {10, 50'000}) {
    Message sent(count, Message::irregular, Allocator::device);
    const Message received(count, Message::strided, Allocator::device);
    sent.fill(count);
    exchange_in_ring(sent, received);
    EXPECT_TRUE(received.has_values(count));
  }
}

}  // namespace
}  // namespace dunlin::test
