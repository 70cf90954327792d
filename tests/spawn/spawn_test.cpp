#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "shared_window.h"
#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

using PortName = std::array<char, MPI_MAX_PORT_NAME>;
using testing::Each;
using testing::StartsWith;

struct InfoHints {
  InfoHints(std::initializer_list<std::array<const char*, 2>> pairs) {
    MPI_Info_create(&info);
    for (const auto& pair : pairs) MPI_Info_set(info, pair[0], pair[1]);
  }
  ~InfoHints() { MPI_Info_free(&info); }
  MPI_Info info = MPI_INFO_NULL;
};

// Checks that all `size` members of both groups can work together.
void expect_joined(MPI_Comm inter, int size) {
  MPI_Comm merged = MPI_COMM_NULL;
  ASSERT_EQ(MPI_Intercomm_merge(inter, 0, &merged), MPI_SUCCESS);
  int sum = 0;
  MPI_Comm_rank(merged, &sum);
  EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, merged));
  EXPECT_EQ(sum, size * (size - 1) / 2);
  MPI_Comm_free(&merged);
}

// The parents' side of child.c.
void expect_children(MPI_Comm children, int count,
                     const testing::Matcher<std::string>& description) {
  expect_joined(children, get_world_size() + count);
  if (get_world_rank() == 0) {
    std::vector<char> text(1 << 20);
    EXPECT_OK(
        MPI_Recv(text.data(), text.size(), MPI_CHAR, count - 1, 0, children, MPI_STATUS_IGNORE));
    EXPECT_THAT(std::string(text.data()), description);
  }
  EXPECT_OK(MPI_Comm_disconnect(&children));
  EXPECT_EQ(children, MPI_COMM_NULL);
}

TEST(Spawn, AJobThatWasNotSpawnedHasNoParent) {
  MPI_Comm parent = MPI_COMM_WORLD;
  EXPECT_OK(MPI_Comm_get_parent(&parent));
  EXPECT_EQ(parent, MPI_COMM_NULL);
}

TEST(Spawn, OnlyTheRootsArgumentsAreSignificant) {
  const int root = get_world_size() - 1;
  const bool is_root = get_world_rank() == root;
  MPI_Comm children = MPI_COMM_NULL;
  std::vector<int> codes(3, -1);
  EXPECT_OK(MPI_Comm_spawn(is_root ? CHILD_PROGRAM : nullptr, MPI_ARGV_NULL, is_root ? 3 : -1,
                           MPI_INFO_NULL, root, MPI_COMM_WORLD, &children, codes.data()));
  EXPECT_THAT(codes, Each(MPI_SUCCESS));
  expect_children(children, 3, StartsWith("app 0, argument none"));
}

TEST(Spawn, SeveralProgramsShareAWorld) {
  std::string child = CHILD_PROGRAM;
  std::string name = child.substr(child.rfind('/') + 1);
  std::string argument = "two words";
  const std::string directory = child.substr(0, child.rfind('/'));
  const InfoHints hints{{"wdir", "/"}, {"path", directory.c_str()}, {"env", "COLOR=grey"}};
  std::array<char*, 2> commands{child.data(), name.data()};
  std::array<char*, 2> child_arguments{argument.data(), nullptr};
  std::array<char**, 2> arguments{&child_arguments[1], child_arguments.data()};
  const std::array ranks{2, 1};
  const std::array<MPI_Info, 2> infos{MPI_INFO_NULL, hints.info};
  MPI_Comm children = MPI_COMM_NULL;
  EXPECT_OK(MPI_Comm_spawn_multiple(2, commands.data(), arguments.data(), ranks.data(),
                                    infos.data(), 0, MPI_COMM_WORLD, &children,
                                    MPI_ERRCODES_IGNORE));
  expect_children(children, 3, "app 1, argument two words, color grey, in /");
}

TEST(Spawn, ChildrenShareWindowMemoryWithParentsOfOneNode) {
  std::string argument = "window";
  std::array<char*, 2> arguments{argument.data(), nullptr};
  MPI_Comm children = MPI_COMM_NULL;
  EXPECT_OK(MPI_Comm_spawn(CHILD_PROGRAM, arguments.data(), 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                           &children, MPI_ERRCODES_IGNORE));
  const int group_size = check_shared_windows(children, 0);
  if (std::getenv("DUNLIN_RANKS_PER_NODE")) {
    EXPECT_THAT(group_size, testing::AnyOf(1, 2));
  } else {
    EXPECT_EQ(group_size, get_world_size() + 2);
  }
  expect_children(children, 2, StartsWith("app 0, argument window"));
}

TEST(Spawn, AFailureReachesEveryRank) {
  MPI_Comm children = MPI_COMM_WORLD;
  std::vector<int> codes(2);
  EXPECT_CLASS(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                              &children, codes.data()),
               MPI_ERR_SPAWN);
  EXPECT_THAT(codes, Each(MPI_ERR_SPAWN));
  EXPECT_EQ(children, MPI_COMM_NULL);
  EXPECT_CLASS(MPI_Comm_spawn(CHILD_PROGRAM, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                              &children, MPI_ERRCODES_IGNORE),
               MPI_ERR_ARG);
}

// Rank 0 is the server, and the other ranks connect as one group.
class Ports : public testing::Test {
 protected:
  void SetUp() override {
    if (get_world_size() < 2) GTEST_SKIP();
    MPI_Comm_split(MPI_COMM_WORLD, is_server, 0, &local_comm);
  }
  void TearDown() override {
    if (local_comm != MPI_COMM_NULL) MPI_Comm_free(&local_comm);
  }

  void open_port(MPI_Info info) {
    if (is_server) {
      EXPECT_OK(MPI_Open_port(info, port.data()));
    }
    MPI_Bcast(port.data(), port.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
  }

  void connect_and_close() {
    MPI_Comm inter = MPI_COMM_NULL;
    EXPECT_OK((is_server ? MPI_Comm_accept : MPI_Comm_connect)(port.data(), MPI_INFO_NULL, 0,
                                                               local_comm, &inter));
    expect_joined(inter, get_world_size());
    EXPECT_OK(MPI_Comm_disconnect(&inter));
    if (is_server) {
      EXPECT_OK(MPI_Close_port(port.data()));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  int connect_to_port(const PortName& name, MPI_Info info = MPI_INFO_NULL) const {
    MPI_Comm inter = MPI_COMM_NULL;
    return MPI_Comm_connect(name.data(), info, 0, local_comm, &inter);
  }

  const bool is_server = get_world_rank() == 0;
  MPI_Comm local_comm = MPI_COMM_NULL;
  PortName port{};
};

TEST_F(Ports, ConnectUntilTheyAreClosed) {
  open_port(MPI_INFO_NULL);
  connect_and_close();
  EXPECT_CLASS(connect_to_port(port), MPI_ERR_PORT);
  EXPECT_CLASS(connect_to_port({"nonsense"}), MPI_ERR_PORT);
  EXPECT_CLASS(MPI_Close_port(port.data()), MPI_ERR_PORT);
}

TEST_F(Ports, RejectAWrongSecret) {
  open_port(MPI_INFO_NULL);
  if (!is_server) {
    PortName wrong_name = port;
    wrong_name[10] = wrong_name[10] == '0' ? '1' : '0';
    EXPECT_CLASS(connect_to_port(wrong_name), MPI_ERR_PORT);
  }
  connect_and_close();
}

TEST_F(Ports, ATimedOutClientIsNotAccepted) {
  open_port(MPI_INFO_NULL);
  if (!is_server) {
    EXPECT_CLASS(connect_to_port(port, InfoHints{{"timeout", "0"}}.info), MPI_ERR_PORT);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  connect_and_close();
}

TEST_F(Ports, WorkOverTcp) {
  open_port(InfoHints{{"ip_address", "127.0.0.1"}}.info);
  // From another host, the name's Unix socket would not answer either.
  if (!is_server) port[std::string_view(port.data()).find("dunlin-")] = 'x';
  connect_and_close();
}

TEST(Names, AreFoundWhileTheyArePublished) {
  int unique = getpid();
  MPI_Bcast(&unique, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const std::string service =
      "a service with a name of any length " + std::string(300, 'x') + std::to_string(unique);
  PortName found{};
  if (get_world_rank() == 0) {
    EXPECT_OK(MPI_Publish_name(service.c_str(), MPI_INFO_NULL, "some port"));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_OK(MPI_Lookup_name(service.c_str(), MPI_INFO_NULL, found.data()));
  EXPECT_STREQ(found.data(), "some port");
  EXPECT_CLASS(MPI_Publish_name(service.c_str(), MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
  MPI_Barrier(MPI_COMM_WORLD);
  if (get_world_rank() == 0) {
    EXPECT_OK(MPI_Unpublish_name(service.c_str(), MPI_INFO_NULL, "some port"));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_CLASS(MPI_Lookup_name(service.c_str(), MPI_INFO_NULL, found.data()), MPI_ERR_NAME);
  EXPECT_CLASS(MPI_Unpublish_name(service.c_str(), MPI_INFO_NULL, "some port"), MPI_ERR_SERVICE);
}

// A TCP connection on loopback between ranks 0 and 1.
int open_connected_socket() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (get_world_rank() == 1) {
    MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(connect(fd, generic, length), 0);
    return fd;
  }
  EXPECT_TRUE(bind(fd, generic, length) == 0 && listen(fd, 1) == 0 &&
              getsockname(fd, generic, &length) == 0);
  MPI_Send(&address, sizeof address, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  const int accepted = accept(fd, nullptr, nullptr);
  close(fd);
  return accepted;
}

TEST(Join, LeavesTheSocketAsItWas) {
  MPI_Comm inter = MPI_COMM_NULL;
  EXPECT_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
  if (get_world_size() < 2 || get_world_rank() > 1) return;
  const int fd = open_connected_socket();
  EXPECT_OK(MPI_Comm_join(fd, &inter));
  int peer_rank = get_world_rank();
  EXPECT_EQ(write(fd, &peer_rank, sizeof peer_rank), 4);
  EXPECT_EQ(read(fd, &peer_rank, sizeof peer_rank), 4);
  EXPECT_EQ(peer_rank, 1 - get_world_rank());
  expect_joined(inter, 2);
  EXPECT_OK(MPI_Comm_disconnect(&inter));
  close(fd);
}

TEST(Spawn, TerminatedJobsAreUnmapped) {
  const auto count_mappings = [] {
    std::ifstream mappings("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(mappings, line);) count += line.contains("memfd:dunlin");
    return count;
  };
  constexpr int job_count = 30;
  const int initial_count = count_mappings();
  for (int job = 0; job < job_count; ++job) {
    MPI_Comm children = MPI_COMM_NULL;
    EXPECT_OK(MPI_Comm_spawn(CHILD_PROGRAM, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                             &children, MPI_ERRCODES_IGNORE));
    expect_children(children, 1, StartsWith("app 0"));
  }
  EXPECT_LT(count_mappings() - initial_count, job_count);
}

}  // namespace
}  // namespace dunlin::test
