// Initialization and finalization. The tests depend on each other, so they must run in order.
#include <unistd.h>

#include <csignal>

#include "handles.hpp"

namespace dunlin::test {
namespace {

bool is_success(int code) { return code == MPI_SUCCESS; }

bool query_flag(int (*query)(int*)) {
  int flag = -1;
  EXPECT_EQ(query(&flag), MPI_SUCCESS);
  return flag != 0;
}

struct Session : UniqueHandle<MPI_Session, MPI_Session_finalize> {
  explicit Session(MPI_Info info = MPI_INFO_NULL) : UniqueHandle(MPI_SESSION_NULL) {
    EXPECT_TRUE(is_success(MPI_Session_init(info, MPI_ERRORS_RETURN, get_address())));
  }

  Comm create_comm(const char* pset) const {
    Group group;
    Comm comm;
    EXPECT_TRUE(is_success(MPI_Group_from_session_pset(*this, pset, group.get_address())));
    EXPECT_TRUE(is_success(MPI_Comm_create_from_group(group, pset, MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                                      comm.get_address())));
    return comm;
  }
};

int count_members(MPI_Comm comm) {
  int sum = 1;
  EXPECT_TRUE(is_success(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm)));
  return sum;
}

TEST(BeforeInit, OnlyAFewCallsWork) {
  int size = 0;
  EXPECT_FALSE(query_flag(MPI_Initialized));
  EXPECT_FALSE(is_success(MPI_Comm_size(MPI_COMM_WORLD, &size)));
  EXPECT_FALSE(is_success(MPI_Finalize()));
  EXPECT_EQ(get_info_value(MPI_INFO_ENV, "mpi_initial_errhandler"), "mpi_errors_return");
}

TEST(BeforeInit, SessionsRejectAnUnknownThreadLevel) {
  MPI_Session session = MPI_SESSION_NULL;
  int error_class = MPI_SUCCESS;
  MPI_Error_class(MPI_Session_init(Info{{"thread_level", "many"}}, MPI_ERRORS_RETURN, &session),
                  &error_class);
  EXPECT_EQ(error_class, MPI_ERR_INFO_VALUE);
}

TEST(BeforeInit, SessionsListTheirProcessSets) {
  const Session session;
  int count = 0;
  EXPECT_TRUE(is_success(MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count)));
  std::vector<std::string> descriptions;
  for (int n = 0; n < count; ++n) {
    int length = 0;
    EXPECT_TRUE(is_success(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &length, nullptr)));
    std::vector<char> name(length);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &length, name.data());
    Info info;
    EXPECT_TRUE(is_success(MPI_Session_get_pset_info(session, name.data(), info.get_address())));
    const int members = count_members(session.create_comm(name.data()));
    EXPECT_EQ(get_info_value(info, "mpi_size"), std::to_string(members));
    descriptions.push_back(name.data() + (" " + std::to_string(members)));
  }
  EXPECT_EQ(descriptions,
            (std::vector<std::string>{"mpi://WORLD 3", "mpi://SELF 1", "dunlin://NODE 3"}));
  Group null_result;
  EXPECT_FALSE(
      is_success(MPI_Group_from_session_pset(session, "mpi://UNKNOWN", null_result.get_address())));
  EXPECT_FALSE(query_flag(MPI_Initialized));
}

TEST(BeforeInit, SessionsOverlapAndKeepTheirOwnHints) {
  constexpr const char* kinds = "mpi_memory_alloc_kinds";
  const Session default_session;
  const Session custom_session(
      Info{{"thread_level", "MPI_THREAD_FUNNELED"}, {kinds, "cuda:device,mpi:alloc_mem"}});
  Info info;
  EXPECT_TRUE(is_success(MPI_Session_get_info(custom_session, info.get_address())));
  EXPECT_EQ(get_info_value(info, "thread_level"), "MPI_THREAD_FUNNELED");
  const Comm first = default_session.create_comm("mpi://WORLD"),
             second = custom_session.create_comm("mpi://WORLD");
  EXPECT_EQ(get_comm_hint(first, kinds), "mpi,system");
  EXPECT_EQ(get_comm_hint(second, kinds), "mpi,system,mpi:alloc_mem");
  Comm self_comm;
  MPI_Comm_split_type(first, MPI_COMM_TYPE_RESOURCE_GUIDED, 0,
                      Info{{"mpi_pset_name", "mpi://SELF"}}, self_comm.get_address());
  EXPECT_EQ(count_members(self_comm), 1);
}

MPI_Comm error_comm = MPI_COMM_NULL;
void record_error(MPI_Comm* comm, int* /*code*/, ...) { error_comm = *comm; }

TEST(World, StartsOnce) {
  int provided = -1, queried = -1;
  EXPECT_TRUE(is_success(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided)));
  EXPECT_TRUE(is_success(MPI_Query_thread(&queried)));
  EXPECT_EQ(provided, MPI_THREAD_SERIALIZED);
  EXPECT_EQ(queried, provided);
  EXPECT_TRUE(query_flag(MPI_Initialized) && query_flag(MPI_Is_thread_main));
  EXPECT_FALSE(is_success(MPI_Init(nullptr, nullptr)));
  EXPECT_EQ(count_members(MPI_COMM_WORLD), 3);
}

TEST(World, ReceivesErrorsWithNoObjectUntilSelfHasAHandler) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(record_error, &handler);
  for (const MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) {
    MPI_Comm_set_errhandler(comm, handler);
#ifdef MPI_ABI_VERSION
    if (comm == MPI_COMM_WORLD) continue;  // in this ABI its handler never receives them
#endif
    EXPECT_FALSE(is_success(MPI_Group_size(MPI_GROUP_EMPTY, nullptr)));
    EXPECT_EQ(error_comm, comm);
  }
  MPI_Errhandler_free(&handler);
}

TEST(World, ReportsProcessorNameAndTime) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{}, host{};
  int length = 0;
  EXPECT_TRUE(is_success(MPI_Get_processor_name(name.data(), &length)));
  gethostname(host.data(), host.size());
  EXPECT_EQ(std::string(name.data(), length), host.data());
  const double before = MPI_Wtime();
  usleep(1000);
  EXPECT_GT(MPI_Wtime(), before);
  EXPECT_GT(MPI_Wtick(), 0);
}

TEST(World, FinalizeDeletesSelfAttributesAndKeepsSessions) {
  const Session session;
  const Comm comm = session.create_comm("mpi://WORLD");
  const auto on_delete = [](MPI_Comm, int, void* members, void*) {
    EXPECT_FALSE(query_flag(MPI_Finalized));
    *static_cast<int*>(members) = count_members(MPI_COMM_WORLD);
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID, members = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, &members);
  EXPECT_TRUE(is_success(MPI_Finalize()));
  EXPECT_EQ(members, 3);
  EXPECT_TRUE(query_flag(MPI_Finalized) && query_flag(MPI_Initialized));
  EXPECT_FALSE(is_success(MPI_Barrier(MPI_COMM_WORLD)));
  EXPECT_EQ(count_members(comm), 3);
}

TEST(AfterFinalize, OnlySessionsStartAgain) {
  EXPECT_FALSE(is_success(MPI_Init(nullptr, nullptr)));
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(count_members(Session().create_comm("mpi://WORLD")), 3);
  }
}

// Runs as a job of its own, whose output is checked.
TEST(Job, DISABLED_TerminatesOnAbort) {
  MPI_Init(nullptr, nullptr);
  if (get_comm_rank(MPI_COMM_WORLD) == 1) MPI_Abort(MPI_COMM_WORLD, 42);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Without MPI_Finalize, no barrier keeps a receiver alive to answer.
TEST(SessionOnly, DISABLED_CancelReturnsAfterReceiverTerminated) {
  const Session session;
  const Comm comm = session.create_comm("mpi://WORLD");
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  pid_t receiver = getpid();
  if (rank == 1) {
    MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Send(&receiver, 1, MPI_INT, 0, 0, comm);
    return;
  }
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(nullptr, 0, MPI_INT, 1, 0, comm, &request);
  MPI_Recv(&receiver, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
  for (int found = 0; kill(receiver, 0) == 0; usleep(1000)) {
    MPI_Iprobe(1, 0, comm, &found, MPI_STATUS_IGNORE);
  }
  MPI_Status status;
  int cancelled = 1;
  EXPECT_TRUE(is_success(MPI_Cancel(&request)) && is_success(MPI_Wait(&request, &status)));
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT_FALSE(cancelled);
}

}  // namespace
}  // namespace dunlin::test
