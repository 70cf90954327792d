#include <gmock/gmock.h>

#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

int send_to(int dest, MPI_Comm comm = MPI_COMM_WORLD) {
  return MPI_Send(nullptr, 0, MPI_INT, dest, 0, comm);
}

template <class Handle>
struct Recorder {
  static inline std::vector<std::pair<Handle, int>> calls;
  static void record_call(Handle* object, int* code, ...) {
    calls.emplace_back(*object, get_error_class(*code));
  }
};

TEST(Errors, MessageNamesRankCallAndArgument) {
  EXPECT_THAT(get_error_message(send_to(77)),
              AllOf(HasSubstr("rank " + std::to_string(get_world_rank()) + ", MPI_Send"),
                    HasSubstr("dest is 77"), HasSubstr("MPI_ERR_RANK")));
}

TEST(Errors, EachArgumentHasItsClass) {
  int value = 0;
  const MPI_Comm world = MPI_COMM_WORLD;
  EXPECT_CLASS(send_to(MPI_ANY_SOURCE), MPI_ERR_RANK);
  EXPECT_CLASS(send_to(0, MPI_COMM_NULL), MPI_ERR_COMM);
  EXPECT_CLASS(MPI_Send(&value, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG);
  EXPECT_CLASS(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  EXPECT_CLASS(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
  EXPECT_CLASS(MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT);
  EXPECT_CLASS(MPI_Comm_rank(world, nullptr), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Error_class(-1, &value), MPI_ERR_ARG);
}

TEST(Errors, StaleAndForeignHandlesAreRejected) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  const MPI_Comm stale = comm;
  MPI_Comm_free(&comm);
  EXPECT_CLASS(send_to(0, stale), MPI_ERR_COMM);
  EXPECT_CLASS(send_to(0, MPI_Comm_fromint(MPI_Type_toint(MPI_INT))), MPI_ERR_COMM);
  comm = MPI_COMM_WORLD;
  EXPECT_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
  MPI_Request request = MPI_Request_fromint(MPI_Comm_toint(stale));
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
}

TEST(Errors, OldCodesKeepTheirClass) {
  const int first = send_to(77);
  for (int i = 0; i < 1000; ++i) ASSERT_LE(send_to(88), MPI_ERR_LASTCODE);
  EXPECT_CLASS(first, MPI_ERR_RANK);
  EXPECT_THAT(get_error_message(first), HasSubstr("MPI_ERR_RANK"));
  EXPECT_CLASS(MPI_T_ERR_INVALID_NAME, MPI_T_ERR_INVALID_NAME);
}

int get_last_used_code() {
  int* value = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &found);
  return found ? *value : -1;
}

TEST(Errors, UserClassesAndCodesAreAddedAndRemoved) {
  int error_class = 0;
  int code = 0;
  EXPECT_OK(MPI_Add_error_class(&error_class));
  EXPECT_EQ(get_last_used_code(), error_class);
  EXPECT_OK(MPI_Add_error_code(error_class, &code));
  EXPECT_CLASS(code, error_class);
  EXPECT_OK(MPI_Add_error_string(code, "the mesh is tangled"));
  EXPECT_EQ(get_error_message(code), "the mesh is tangled");

  EXPECT_CLASS(MPI_Add_error_string(MPI_ERR_RANK, "user string"), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Remove_error_class(error_class), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Remove_error_code(code), MPI_ERR_ARG);
  EXPECT_OK(MPI_Remove_error_string(code));
  EXPECT_OK(MPI_Remove_error_code(code));
  EXPECT_OK(MPI_Remove_error_class(error_class));
  EXPECT_EQ(get_last_used_code(), MPI_ERR_LASTCODE);
}

// Sets a recording handler on `object`, on which `failing_call` raises MPI_ERR_ARG.
template <class Handle>
void check_handler(Handle object, auto create, auto set, auto get, auto call, auto failing_call) {
  Recorder<Handle>::calls.clear();
  MPI_Errhandler created = MPI_ERRHANDLER_NULL;
  MPI_Errhandler queried = MPI_ERRHANDLER_NULL;
  EXPECT_OK(create(Recorder<Handle>::record_call, &created));
  EXPECT_OK(set(object, created));
  EXPECT_OK(get(object, &queried));
  EXPECT_EQ(queried, created);
  EXPECT_OK(MPI_Errhandler_free(&created));
  EXPECT_OK(MPI_Errhandler_free(&queried));
  EXPECT_EQ(queried, MPI_ERRHANDLER_NULL);
  EXPECT_OK(call(object, MPI_ERR_IO));
  EXPECT_CLASS(failing_call(object, nullptr), MPI_ERR_ARG);
  const std::vector<std::pair<Handle, int>> expected{{object, MPI_ERR_IO}, {object, MPI_ERR_ARG}};
  EXPECT_EQ(Recorder<Handle>::calls, expected);
}

TEST(Errors, ReachTheHandlerOfTheirObject) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  check_handler(comm, MPI_Comm_create_errhandler, MPI_Comm_set_errhandler, MPI_Comm_get_errhandler,
                MPI_Comm_call_errhandler, MPI_Comm_size);
#ifndef MPI_ABI_VERSION
  check_handler(comm, MPI_Errhandler_create, MPI_Errhandler_set, MPI_Errhandler_get,
                MPI_Comm_call_errhandler, MPI_Comm_size);
#endif
  MPI_Comm_free(&comm);

  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
  check_handler(win, MPI_Win_create_errhandler, MPI_Win_set_errhandler, MPI_Win_get_errhandler,
                MPI_Win_call_errhandler, MPI_Win_get_group);
  MPI_Win_free(&win);

  MPI_Session session = MPI_SESSION_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  check_handler(session, MPI_Session_create_errhandler, MPI_Session_set_errhandler,
                MPI_Session_get_errhandler, MPI_Session_call_errhandler, MPI_Session_get_info);
  MPI_Session_finalize(&session);
}

void throw_code(MPI_Comm* /*comm*/, int* code, ...) { throw *code; }

TEST(Errors, HandlerMayThrow) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Comm_create_errhandler(throw_code, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  EXPECT_THROW(send_to(77, comm), int);
  EXPECT_THROW(MPI_Comm_call_errhandler(comm, MPI_ERR_IO), int);
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace dunlin::test
