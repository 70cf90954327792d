// The calls of fault tolerance in a job in which no rank fails.
#include <vector>

#include "support/mpi_test.hpp"

namespace dunlin::test {
namespace {

class Revoke : public testing::Test {
 protected:
  void SetUp() override { MPI_Comm_dup(MPI_COMM_WORLD, &comm); }
  void TearDown() override { EXPECT_OK(MPI_Comm_free(&comm)); }

  static void check_and_free(MPI_Comm shrunken) {
    int rank = -1;
    int sum = 1;
    MPI_Comm_rank(shrunken, &rank);
    EXPECT_EQ(rank, get_world_rank());
    EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, shrunken));
    EXPECT_EQ(sum, get_world_size());
    MPI_Comm_free(&shrunken);
  }

  MPI_Comm comm = MPI_COMM_NULL;
};

TEST_F(Revoke, InterruptsPendingCallsAndFailsLaterOnes) {
  std::vector<int> data(1 << 18);
  int is_revoked = 1;
  EXPECT_OK(MPIX_Comm_is_revoked(comm, &is_revoked));
  EXPECT_EQ(is_revoked, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  switch (get_world_rank()) {
    case 0:
      EXPECT_OK(MPIX_Comm_revoke(comm));
      break;
    case 1:
      EXPECT_CLASS(MPI_Recv(data.data(), 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE),
                   MPIX_ERR_REVOKED);
      break;
    case 2:
      EXPECT_CLASS(MPI_Ssend(data.data(), static_cast<int>(data.size()), MPI_INT, 0, 0, comm),
                   MPIX_ERR_REVOKED);
      break;
    case 3:
      EXPECT_CLASS(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
      break;
    default:
      EXPECT_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
  }
  EXPECT_OK(MPIX_Comm_is_revoked(comm, &is_revoked));
  EXPECT_EQ(is_revoked, 1);
  EXPECT_CLASS(MPI_Send(data.data(), 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
  EXPECT_CLASS(MPI_Bcast(data.data(), 1, MPI_INT, 0, comm), MPIX_ERR_REVOKED);
  EXPECT_OK(MPI_Barrier(MPI_COMM_WORLD));
}

TEST_F(Revoke, LeavesAgreementAndShrinkWorking) {
  MPIX_Comm_revoke(comm);
  int flag = ~(1 << get_world_rank());
  EXPECT_OK(MPIX_Comm_agree(comm, &flag));
  EXPECT_EQ(flag, -(1 << get_world_size()));
  MPI_Comm shrunken = MPI_COMM_NULL;
  EXPECT_OK(MPIX_Comm_shrink(comm, &shrunken));
  check_and_free(shrunken);
}

TEST_F(Revoke, NonblockingAgreementsCompleteInAnyOrder) {
  int flag = get_world_rank() == 0 ? 6 : 7;
  MPI_Comm shrunken = MPI_COMM_NULL;
  MPI_Request requests[2];
  EXPECT_OK(MPIX_Comm_iagree(comm, &flag, &requests[0]));
  EXPECT_OK(MPIX_Comm_ishrink(comm, &shrunken, &requests[1]));
  EXPECT_OK(MPI_Wait(&requests[get_world_rank() % 2], MPI_STATUS_IGNORE));
  EXPECT_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
  EXPECT_EQ(flag, 6);
  check_and_free(shrunken);
}

TEST_F(Revoke, IsNoFailure) {
  MPIX_Comm_revoke(comm);
  int acknowledged_count = -1;
  EXPECT_OK(MPIX_Comm_ack_failed(comm, 5, &acknowledged_count));
  EXPECT_EQ(acknowledged_count, 0);
  EXPECT_OK(MPIX_Comm_failure_ack(comm));
  MPI_Group groups[2];
  EXPECT_OK(MPIX_Comm_get_failed(comm, &groups[0]));
  EXPECT_OK(MPIX_Comm_failure_get_acked(comm, &groups[1]));
  for (MPI_Group group : groups) EXPECT_EQ(group, MPI_GROUP_EMPTY);
}

TEST_F(Revoke, AgreementOnAnIntercommunicatorGivesTheRemoteFlags) {
  if (get_world_size() < 2) GTEST_SKIP();
  const int parity = get_world_rank() % 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(comm, parity, 0, &half);
  MPI_Intercomm_create(half, 0, comm, 1 - parity, 0, &inter);
  int flag = parity + 1;
  EXPECT_OK(MPIX_Comm_agree(inter, &flag));
  EXPECT_EQ(flag, 2 - parity);
  if (get_world_rank() == 0) MPIX_Comm_revoke(inter);
  EXPECT_CLASS(MPI_Barrier(inter), MPIX_ERR_REVOKED);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&half);
}

}  // namespace
}  // namespace dunlin::test
