// What the survivors observe after the last rank has failed.
#include <csignal>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

int get_victim() { return get_world_size() - 1; }

// Returns once this rank knows of the failure.
void wait_for_failure() {
  EXPECT_CLASS(MPI_Recv(nullptr, 0, MPI_INT, get_victim(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
               MPIX_ERR_PROC_FAILED);
}

void kill_victim() {
  if (get_world_rank() == get_victim()) std::raise(SIGKILL);
  wait_for_failure();
}

TEST(Failure, StallsWildcardReceives) {
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &request);
  kill_victim();
  EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
  ASSERT_NE(request, MPI_REQUEST_NULL);
  EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
               MPIX_ERR_PROC_FAILED);

  int acknowledged_count = 0;
  EXPECT_OK(MPIX_Comm_ack_failed(MPI_COMM_WORLD, 5, &acknowledged_count));
  EXPECT_EQ(acknowledged_count, 1);
  int flag = 1;
  EXPECT_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &flag));
  const int rank = get_world_rank();
  EXPECT_OK(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % get_victim(), 1, MPI_COMM_WORLD));
  EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ((value + 1) % get_victim(), rank);
}

TEST(Failure, IsReportedByAgreement) {
  if (get_world_rank() == get_victim()) std::raise(SIGKILL);
  int flag = get_world_rank() == 1 ? 5 : 7;
  EXPECT_CLASS(MPIX_Comm_agree(MPI_COMM_WORLD, &flag), MPIX_ERR_PROC_FAILED);
  EXPECT_EQ(flag, 5);

  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group failed = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPIX_Comm_failure_ack(MPI_COMM_WORLD);
  MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, &failed);
  const int first = 0;
  int world_rank = -1;
  EXPECT_OK(MPI_Group_translate_ranks(failed, 1, &first, world, &world_rank));
  EXPECT_EQ(world_rank, get_victim());
  EXPECT_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &flag));
  MPI_Group_free(&failed);
  MPI_Group_free(&world);
}

TEST(Failure, LeavesOtherRanksConnected) {
  MPI_Comm others = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, get_world_rank() == get_victim() ? 1 : 0, 0, &others);
  int flag = 1;
  MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
  kill_victim();
  int sum = 1;
  EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, others));
  EXPECT_EQ(sum, get_victim());
  EXPECT_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
  EXPECT_CLASS(MPI_Ssend(&sum, 1, MPI_INT, get_victim(), 0, MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
  MPI_Comm_free(&others);
}

TEST(Failure, ByAbortOnSelfEndsOnlyThatRank) {
  if (get_world_rank() == get_victim()) MPI_Abort(MPI_COMM_SELF, 3);
  wait_for_failure();
}

}  // namespace
}  // namespace dunlin::test
