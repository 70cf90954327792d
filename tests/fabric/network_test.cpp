// Every rank is a node of its own. Each rank sends to the next in a ring.

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "support/mpi_test.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

using Data = std::vector<unsigned char>;

int get_next_rank_in_ring() { return (get_world_rank() + 1) % get_world_size(); }
int get_previous_rank_in_ring() {
  return (get_world_rank() + get_world_size() - 1) % get_world_size();
}

std::string_view get_strict_profile() {
  const char* profile = std::getenv("STRICT_PROFILE");
  return profile ? profile : "";
}
bool has_rma() { return get_strict_profile() != "messages"; }

Data make_message_data(int sender, int message, int size) {
  Data data(size);
  for (int i = 0; i < size; i += 61) data[i] = sender + 7 * message + i / 61;
  return data;
}

// All messages are sent before the first is received, and must come in their order.
void exchange_in_ring(const std::vector<int>& sizes, MPI_Comm comm = MPI_COMM_WORLD) {
  const int count = static_cast<int>(sizes.size());
  std::vector<Data> sent;
  std::vector<MPI_Request> sends(count);
  for (int i = 0; i < count; ++i) sent.push_back(make_message_data(get_world_rank(), i, sizes[i]));
  for (int i = 0; i < count; ++i) {
    MPI_Isend(sent[i].data(), sizes[i], MPI_BYTE, get_next_rank_in_ring(), i, comm, &sends[i]);
  }
  for (int i = 0; i < count; ++i) {
    Data received(sizes[i], 0xff);
    MPI_Status status;
    EXPECT_OK(MPI_Recv(received.data(), sizes[i], MPI_BYTE, get_previous_rank_in_ring(),
                       MPI_ANY_TAG, comm, &status));
    EXPECT_EQ(status.MPI_TAG, i);
    EXPECT_TRUE(received == make_message_data(get_previous_rank_in_ring(), i, sizes[i]))
        << "message " << i << " of " << sizes[i];
  }
  EXPECT_OK(MPI_Waitall(count, sends.data(), MPI_STATUSES_IGNORE));
}

std::vector<int> make_random_sizes(unsigned seed, int count, int max_bits) {
  std::mt19937 random(seed);
  std::vector<int> sizes(count);
  for (int& size : sizes) size = static_cast<int>(random() % (1U << random() % (max_bits + 1)));
  return sizes;
}

MPI_Comm duplicate_world_with_hint(const char* key, const std::string& value) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value.c_str());
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
  MPI_Info_free(&info);
  return comm;
}

void handle_signal(int /*signal*/) {}
const auto handler_before_init = std::signal(SIGTERM, handle_signal);

TEST(Network, LoadingPreservesSignalHandlers) {
  EXPECT_EQ(std::signal(SIGTERM, handler_before_init), &handle_signal);
  EXPECT_EQ(std::signal(SIGINT, SIG_DFL), SIG_DFL);
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_FALSE(sigismember(&blocked, SIGTERM));
}

// It comes first among those that send, so that the connection is still to be made too.
TEST(Network, ABurstArrivesWhileItsSenderComputes) {
  constexpr int count = 1000;
  std::string flag_path = testing::TempDir() + "dunlin-burst-XXXXXX";
  if (get_world_rank() == 0) {
    close(mkstemp(flag_path.data()));
    for (int i = 0; i < count; ++i) MPI_Send(&i, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Send(flag_path.data(), static_cast<int>(flag_path.size()), MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    while (access(flag_path.c_str(), F_OK) == 0) usleep(1000);
  } else if (get_world_rank() == 1) {
    for (int i = 0, received = -1; i < count; ++i) {
      MPI_Recv(&received, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      EXPECT_EQ(received, i);
    }
    MPI_Recv(flag_path.data(), static_cast<int>(flag_path.size()), MPI_CHAR, 0, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    EXPECT_EQ(unlink(flag_path.c_str()), 0);
  }
}

TEST(Network, SmallMessagesShareSendsUnderLoad) {
  Pvar packets("network_packets");
  Pvar datagrams("network_datagrams");
  MPI_Comm comm = duplicate_world_with_hint("vci", "1");  // no address yet, so the load is certain
  exchange_in_ring(std::vector<int>(2000, 8), comm);
  MPI_Comm_free(&comm);
  EXPECT_LT(datagrams.read_and_reset(), packets.read_and_reset());
}

TEST(Network, MessagesOfRandomSizesKeepTheirOrder) {
  for (unsigned seed = 0; seed < 3; ++seed) exchange_in_ring(make_random_sizes(seed, 300, 20));
}

TEST(Network, SizesAroundEachLimit) {
  std::vector<int> sizes;
  for (const int limit : {96, 16 << 10, (16 << 10) + 208, 127 << 9, 127 << 10, 256 << 10}) {
    for (int size = limit - 57; size <= limit + 16; size += 8) {
      sizes.insert(sizes.end(), {size, size + 1, size + 2});
    }
  }
  exchange_in_ring(sizes);
}

// Over TCP these are one packet, a head and a remainder, several chunks, and nearly the eager
// limit.
constexpr std::array medium_sizes{16'385, 70'001, 130'049, 195'072, 500'003, 2'000'000};

bool uses_plain_tcp() {
  return get_strict_profile().empty() && !std::getenv("FI_OFI_RXM_MSG_RX_SIZE");
}

TEST(Network, MediumSendsCompleteBeforeTheirReceive) {
  if (!uses_plain_tcp()) GTEST_SKIP() << "other providers use rendezvous";
  for (const int size : medium_sizes) {
    Data data = make_message_data(get_world_rank(), 0, size);
    MPI_Send(data.data(), size, MPI_BYTE, get_next_rank_in_ring(), 0, MPI_COMM_WORLD);
    std::ranges::fill(data, 0xff);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(data.data(), size, MPI_BYTE, get_previous_rank_in_ring(), 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    EXPECT_TRUE(data == make_message_data(get_previous_rank_in_ring(), 0, size)) << size;
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// The receive comes before the message, after its head, or during its remainder.
TEST(Network, MediumMessagesMatchAnyBufferAtAnyPoint) {
  enum class BufferShape { exact, larger, smaller, noncontiguous };
  for (const int size : medium_sizes) {
    for (const BufferShape buffer_shape : {BufferShape::exact, BufferShape::larger,
                                           BufferShape::smaller, BufferShape::noncontiguous}) {
      for (const int probes : {0, 1, 3}) {
        const Data sent = make_message_data(get_world_rank(), probes, size);
        const Data expected = make_message_data(get_previous_rank_in_ring(), probes, size);
        const int stride = buffer_shape == BufferShape::noncontiguous ? 2 : 1;
        const int count = size + (buffer_shape == BufferShape::larger    ? 9
                                  : buffer_shape == BufferShape::smaller ? -9
                                                                         : 0);
        MPI_Datatype element = MPI_DATATYPE_NULL;
        MPI_Type_create_resized(MPI_BYTE, 0, stride, &element);
        MPI_Type_commit(&element);
        Data received(stride * size + 9, 0xff);
        Data expected_buffer = received;
        for (int i = 0; i < std::min(size, count); ++i) expected_buffer[stride * i] = expected[i];

        MPI_Request send = MPI_REQUEST_NULL;
        const auto start = probes == 1 ? MPI_Issend : MPI_Isend;
        start(sent.data(), size, MPI_BYTE, get_next_rank_in_ring(), 0, MPI_COMM_WORLD, &send);
        for (int i = 0, found = 0; i < probes; ++i) {
          MPI_Probe(get_previous_rank_in_ring(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
          if (i > 0) {
            MPI_Iprobe(get_previous_rank_in_ring(), 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
          }
        }
        EXPECT_CLASS(MPI_Recv(received.data(), count, element, get_previous_rank_in_ring(), 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                     buffer_shape == BufferShape::smaller ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        EXPECT_TRUE(received == expected_buffer) << size << " bytes after " << probes << " probes";
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Type_free(&element);
      }
    }
  }
}

TEST(Network, AMediumSendIsCancelledInFlight) {
  for (const int size : medium_sizes) {
    const Data sent(size);
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Status status;
    int cancelled = 0;
    (size % 2 ? MPI_Issend : MPI_Isend)(sent.data(), size, MPI_BYTE, get_next_rank_in_ring(), 5,
                                        MPI_COMM_WORLD, &send);
    MPI_Cancel(&send);
    MPI_Wait(&send, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_TRUE(cancelled) << size;
    MPI_Barrier(MPI_COMM_WORLD);
    exchange_in_ring({size});
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Network, LargeMessagesUseRdmaIfAvailable) {
  Pvar reads("network_reads");
  Pvar writes("network_writes");
  exchange_in_ring({3 << 20});
  EXPECT_EQ(reads.read_and_reset() + writes.read_and_reset() > 0,
            has_rma() && get_strict_profile() != "efa");
}

// Whether a receive is posted first decides what becomes of a message's head, and of the next.
TEST(Network, LargeMessagesExpectedAndUnexpected) {
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    const int size = 66'000 + static_cast<int>(random() % 3'000'000);
    if (random() % 3 == 0) {
      exchange_in_ring({size, size});
      continue;
    }
    Data received(size, 0xff);
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Irecv(received.data(), size, MPI_BYTE, get_previous_rank_in_ring(), 0, MPI_COMM_WORLD,
              &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(make_message_data(get_world_rank(), i, size).data(), size, MPI_BYTE,
             get_next_rank_in_ring(), 0, MPI_COMM_WORLD);
    EXPECT_OK(MPI_Wait(&receive, MPI_STATUS_IGNORE));
    EXPECT_TRUE(received == make_message_data(get_previous_rank_in_ring(), i, size))
        << "message " << i;
  }
}

TEST(Network, MoreLargeMessagesThanCanBeRegistered) {
  exchange_in_ring(std::vector<int>(150, 70'000));
}

TEST(Network, NoncontiguousOnEitherSide) {
  constexpr int count = 100'000;
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  std::vector<int> sent(2 * count);
  std::ranges::iota(sent, 0);
  std::vector<int> received(2 * count, -1);
  MPI_Sendrecv(sent.data(), count, MPI_INT, get_next_rank_in_ring(), 0, received.data(), 1,
               every_other, get_previous_rank_in_ring(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < 2 * count; ++i) ASSERT_EQ(received[i], i % 2 ? -1 : i / 2);
  MPI_Sendrecv(sent.data(), 1, every_other, get_next_rank_in_ring(), 0, received.data(), count,
               MPI_INT, get_previous_rank_in_ring(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < count; ++i) ASSERT_EQ(received[i], 2 * i);
  MPI_Type_free(&every_other);
}

TEST(Network, ATruncatedReadStopsAtTheBuffersEnd) {
  constexpr int size = 1 << 20;
  constexpr int buffer_shape = 300'001;
  const Data sent(size, 1);
  Data received(size, 0);
  EXPECT_CLASS(MPI_Sendrecv(sent.data(), size, MPI_BYTE, get_next_rank_in_ring(), 0,
                            received.data(), buffer_shape, MPI_BYTE, get_previous_rank_in_ring(), 0,
                            MPI_COMM_WORLD, MPI_STATUS_IGNORE),
               MPI_ERR_TRUNCATE);
  EXPECT_EQ(std::ranges::find(received, 0) - received.begin(), buffer_shape);
  EXPECT_EQ(std::count(received.begin(), received.end(), 1), buffer_shape);
}

TEST(Network, ThreadsOpenTheirVcisConcurrently) {
  std::vector<MPI_Comm> comms;
  for (int vci_index = 2; vci_index < 6; ++vci_index) {
    comms.push_back(duplicate_world_with_hint("vci", std::to_string(vci_index)));
  }
  std::vector<std::thread> threads;
  for (unsigned i = 0; i < comms.size(); ++i) {
    threads.emplace_back(exchange_in_ring, make_random_sizes(i, 200, 18), comms[i]);
  }
  for (std::thread& thread : threads) thread.join();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST(Network, HintsControlStriping) {
  std::array<char, 16> nics{};
  int size = nics.size();
  int found = 0;
  MPI_Info_get_string(MPI_INFO_ENV, "num_nics_available", &size, nics.data(), &found);
  EXPECT_STREQ(nics.data(), get_strict_profile().empty() ? "1" : "4");

  const auto count_striped_messages = [](const char* key, const char* value) {
    MPI_Comm comm = duplicate_world_with_hint(key, value);
    Pvar striped("network_striped");
    exchange_in_ring({1 << 20, 1 << 20, 1 << 20}, comm);
    MPI_Comm_free(&comm);
    int count = static_cast<int>(striped.read_and_reset());
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count;
  };
  // Three ranks have four NICs, so one of them has two.
  const int expected = !get_strict_profile().empty() && has_rma() ? 3 : 0;
  EXPECT_EQ(count_striped_messages("enable_multi_nic_striping", "true"), expected);
  EXPECT_EQ(count_striped_messages("enable_multi_nic_hashing", "true"), expected);
  EXPECT_EQ(count_striped_messages("enable_multi_nic_striping", "false"), 0);
  EXPECT_EQ(count_striped_messages("multi_nic_pref_nic", "3"), 0);
}

std::vector<sockaddr_in> list_listening_ports() {
  std::vector<sockaddr_in> ports;
  for (int fd = 3; fd < 1024; ++fd) {
    int is_listening = 0;
    socklen_t size = sizeof is_listening;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size);
    sockaddr_in address{};
    size = sizeof address;
    getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
    if (is_listening && address.sin_family == AF_INET) ports.push_back(address);
  }
  return ports;
}

TEST(Network, InvalidBytesAtItsOwnPortAreIgnored) {
  const std::vector<sockaddr_in> ports = list_listening_ports();
  EXPECT_FALSE(ports.empty());
  std::mt19937 random(get_world_rank());
  std::vector<int> client_sockets;
  for (const sockaddr_in& port : ports) {
    EXPECT_EQ(ntohl(port.sin_addr.s_addr), INADDR_LOOPBACK);
    for (const int size : {0, 1, 23, 64, 5000}) {
      Data noise(size);
      std::ranges::generate(noise, std::ref(random));
      const int client_socket = client_sockets.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
      EXPECT_EQ(connect(client_socket, reinterpret_cast<const sockaddr*>(&port), sizeof port), 0);
      send(client_socket, noise.data(), noise.size(), MSG_NOSIGNAL);
    }
  }
  exchange_in_ring(make_random_sizes(1, 100, 18));
  for (const int client_socket : client_sockets) close(client_socket);
  exchange_in_ring(make_random_sizes(2, 100, 18));
}

}  // namespace
}  // namespace dunlin::test
