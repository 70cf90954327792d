// The built-in TCP provider, on real loopback sockets.

#include "transport/fabric/tcp/tcp_endpoint.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <rdma/fabric.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <map>
#include <random>

#include "transport/fabric/tcp/tuning.hpp"

namespace dunlin::fabric::tcp {
namespace {

using Data = std::vector<std::byte>;

constexpr std::uint64_t region_key = 7;

Address make_loopback_address() {
  return {.ipv4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

long count_open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

bool is_readable(int fd) {
  pollfd request{fd, POLLIN, 0};
  return poll(&request, 1, 0) == 1;
}

// The context of each operation is its Data.
class TcpEndpointTest : public testing::Test {
 protected:
  TcpEndpoint& open_endpoint() { return endpoints.emplace_back(make_loopback_address()); }

  Data& make_random_data(Bytes size) {
    Data& data = buffers.emplace_back(size);
    std::ranges::generate(data, [&] { return static_cast<std::byte>(random()); });
    return data;
  }

  void poll_endpoint(TcpEndpoint& endpoint) {
    endpoint.poll();
    for (const CompletionEntry& entry : std::exchange(endpoint.get_completions(), {})) {
      EXPECT_TRUE(completions.emplace(entry.context, entry).second);
    }
  }

  void poll_until(auto condition) {
    while (!condition()) {
      for (TcpEndpoint& endpoint : endpoints) poll_endpoint(endpoint);
    }
  }

  CompletionEntry wait_for_completion(Data& data) {
    poll_until([&] { return completions.contains(&data); });
    return completions.extract(&data).mapped();
  }

  static int try_post(TcpEndpoint& from, const TcpEndpoint& to, FrameHeader header, Data& data) {
    header.size = data.size();
    return from.post_operation(from.add_peer(to.get_address()),
                               {header, {{{data.data(), data.size()}}}, &data});
  }

  void post_operation(TcpEndpoint& from, const TcpEndpoint& to, FrameHeader header, Data& data) {
    poll_until([&] { return try_post(from, to, header, data) == 0; });
  }

  void expect_message_arrives(TcpEndpoint& from, TcpEndpoint& to) {
    Data& sent = make_random_data(40);
    Data& received = make_random_data(40);
    to.get_buffers().post_receive({received, &received});
    post_operation(from, to, {Opcode::message}, sent);
    EXPECT_EQ(wait_for_completion(received).received_bytes, sent.size());
    EXPECT_EQ(received, sent);
  }

  static void register_region(TcpEndpoint& owner, std::span<std::byte> memory) {
    ASSERT_TRUE(owner.get_buffers().try_add_region(
        region_key, {std::bit_cast<std::uintptr_t>(memory.data()), memory.size(),
                     FI_REMOTE_READ | FI_REMOTE_WRITE}));
  }

  std::mt19937_64 random{1};
  std::deque<Data> buffers;
  std::deque<TcpEndpoint> endpoints;
  std::map<void*, CompletionEntry> completions;
  TcpEndpoint& first = open_endpoint();
  TcpEndpoint& second = open_endpoint();
};

TEST_F(TcpEndpointTest, SimultaneousConnectsLeaveOneConnection) {
  const long initial_count = count_open_descriptors();
  Data& data = make_random_data(8);
  EXPECT_EQ(try_post(first, second, {Opcode::message}, data), EAGAIN);
  EXPECT_EQ(try_post(second, first, {Opcode::message}, data), EAGAIN);
  expect_message_arrives(first, second);
  expect_message_arrives(second, first);
  expect_message_arrives(first, second);
  EXPECT_EQ(count_open_descriptors(), initial_count + 2);
}

TEST_F(TcpEndpointTest, AnEndpointReachesItself) { expect_message_arrives(first, first); }

// Few receives are posted at a time, so that streams stall with data read ahead.
TEST_F(TcpEndpointTest, RandomBatchesOfOperationsMoveTheirData) {
  constexpr Bytes max_bytes = 2 * tuning::read_ahead_bytes;
  constexpr Bytes max_batch_size = 12;
  constexpr std::array opcodes{Opcode::message, Opcode::tagged_message, Opcode::write,
                               Opcode::read};
  Data& window = make_random_data(max_batch_size * max_bytes);
  register_region(second, window);
  Data& received = make_random_data(max_bytes);
  for (int batch = 0; batch < 150; ++batch) {
    std::vector<std::pair<FrameHeader, Data*>> operations(1 + random() % max_batch_size);
    for (Bytes i = 0; i < operations.size(); ++i) {
      const Opcode opcode = opcodes[random() % opcodes.size()];
      const bool is_rma = opcode == Opcode::write || opcode == Opcode::read;
      operations[i] = {{opcode, is_rma, 0, is_rma ? region_key : i, i * max_bytes},
                       &make_random_data(random() % (max_bytes >> random() % 18))};
      post_operation(first, second, operations[i].first, *operations[i].second);
    }
    for (const auto& [header, data] : operations) {
      std::span<const std::byte> actual = std::span(window).subspan(header.offset, data->size());
      if (!header.needs_response) {
        header.opcode == Opcode::message
            ? second.get_buffers().post_receive({received, &received})
            : second.get_buffers().post_tagged_receive(header.key, {received, &received});
        actual = std::span(received).first(wait_for_completion(received).received_bytes);
      }
      ASSERT_EQ(wait_for_completion(*data).error, 0);
      ASSERT_TRUE(std::ranges::equal(actual, *data)) << "batch " << batch;
    }
  }
}

TEST_F(TcpEndpointTest, AnUnmatchedTaggedMessageDoesNotBlockLaterOnes) {
  Data& sent = make_random_data(300_KiB);
  post_operation(first, second, {.opcode = Opcode::tagged_message, .key = 5}, sent);
  expect_message_arrives(first, second);

  Data& received = make_random_data(sent.size());
  second.get_buffers().post_tagged_receive(5, {received, &received});
  EXPECT_EQ(wait_for_completion(received).received_bytes, sent.size());
  EXPECT_EQ(received, sent);
}

TEST_F(TcpEndpointTest, AConnectionWithoutTheTokenIsClosed) {
  const Address& address = second.get_address();
  const os::Fd client(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(connect(client.get(), &address.generic, address.get_socket_address_size()), 0);
  FrameHeader hello{
      .opcode = Opcode::hello, .key = address.token + 2, .offset = first.get_address().token};
  ASSERT_EQ(write(client.get(), &hello, sizeof hello), static_cast<ssize_t>(sizeof hello));
  poll_until([&] { return is_readable(client.get()); });
  EXPECT_EQ(read(client.get(), &hello, sizeof hello), 0);
  expect_message_arrives(second, first);
}

TEST_F(TcpEndpointTest, AWritePastItsRegionFailsAndChangesNothing) {
  Data& window = make_random_data(200);
  const Data original = window;
  register_region(second, std::span(window).first(100));
  Data& data = make_random_data(8);
  post_operation(first, second, {Opcode::write, true, 0, region_key, 93}, data);
  EXPECT_EQ(wait_for_completion(data).error, ECONNRESET);
  EXPECT_EQ(window, original);
}

TEST_F(TcpEndpointTest, ARemovedRegionIsNotAccessedAgain) {
  for (const Opcode opcode : {Opcode::write, Opcode::read}) {
    TcpEndpoint& target = open_endpoint();
    Data& window = buffers.emplace_back(64_MiB, std::byte{1});  // exceeds the socket buffers
    Data& data = buffers.emplace_back(window.size(), std::byte{2});
    register_region(target, window);
    post_operation(first, target, {opcode, true, 0, region_key}, data);
    poll_until([&] { return window.front() == data.front(); });
    target.remove_region(region_key);
    EXPECT_EQ(wait_for_completion(data).error, ECONNRESET);
    EXPECT_NE(window.back(), data.back());
  }
}

TEST_F(TcpEndpointTest, OperationsOnAClosedPeerFail) {
  expect_message_arrives(first, second);
  const Bytes peer_index = first.add_peer(second.get_address());
  endpoints.pop_back();
  for (int i = 0; i < 3; ++i) {
    Data& data = make_random_data(0);
    ASSERT_EQ(first.post_operation(peer_index, {{Opcode::read, true}, {}, &data}), 0);
    EXPECT_EQ(wait_for_completion(data).error, ECONNRESET);
  }
}

TEST_F(TcpEndpointTest, BusyPollingHidesNoEventFromOtherPeersOrFromAWaiter) {
  const auto start_busy_polling = [&] {
    for (int i = 0; i <= tuning::min_busy_poll_streak; ++i) expect_message_arrives(first, second);
  };
  start_busy_polling();
  EXPECT_TRUE(is_readable(second.get_wait_fd()));
  ASSERT_TRUE(second.try_prepare_wait());
  EXPECT_FALSE(is_readable(second.get_wait_fd()));

  TcpEndpoint& third = open_endpoint();
  for (int round = 0; round < 2; ++round) {
    start_busy_polling();
    expect_message_arrives(third, second);
  }
}

}  // namespace
}  // namespace dunlin::fabric::tcp
