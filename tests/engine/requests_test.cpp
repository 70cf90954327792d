#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "engine/p2p_support.hpp"

namespace dunlin::test {
namespace {

void send_to_self(int tag, int count = 1) {
  const std::array values{tag, tag};
  MPI_Send(values.data(), count, MPI_INT, 0, tag, MPI_COMM_SELF);
}

bool was_cancelled(const MPI_Status& status) {
  int flag = 0;
  EXPECT_OK(MPI_Test_cancelled(&status, &flag));
  return flag != 0;
}

// A null request, then receives for tags 1 to 3.
struct Requests : testing::Test {
  Requests() {
    for (int tag = 1; tag < 4; ++tag) {
      MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
    }
  }
  std::array<int, 4> values{};
  std::array<MPI_Request, 4> requests{MPI_REQUEST_NULL};
  std::array<MPI_Status, 4> statuses{};
  std::array<int, 4> indices{};
  int flag = -1;
  int found = -1;
};

TEST_F(Requests, AnyFindsTheOneThatIsComplete) {
  EXPECT_OK(MPI_Testany(4, requests.data(), &found, &flag, statuses.data()));
  EXPECT_TRUE(!flag && found == MPI_UNDEFINED);
  send_to_self(2);
  EXPECT_OK(MPI_Request_get_status_any(4, requests.data(), &found, &flag, statuses.data()));
  EXPECT_TRUE(flag && found == 2 && requests[2] != MPI_REQUEST_NULL);
  for (const int tag : {2, 3, 1}) {
    if (tag != 2) send_to_self(tag);
    EXPECT_OK(MPI_Waitany(4, requests.data(), &found, statuses.data()));
    EXPECT_TRUE(found == tag && statuses[0].MPI_TAG == tag && requests[tag] == MPI_REQUEST_NULL);
  }
  EXPECT_OK(MPI_Testany(4, requests.data(), &found, &flag, statuses.data()));
  EXPECT_TRUE(flag && found == MPI_UNDEFINED && statuses[0].MPI_TAG == MPI_ANY_TAG);
}

TEST_F(Requests, SomeFindsAllThatAreComplete) {
  EXPECT_OK(MPI_Testsome(4, requests.data(), &found, indices.data(), statuses.data()));
  EXPECT_EQ(found, 0);
  send_to_self(3);
  send_to_self(1);
  EXPECT_OK(
      MPI_Request_get_status_some(4, requests.data(), &found, indices.data(), statuses.data()));
  EXPECT_EQ(found, 2);
  EXPECT_OK(MPI_Waitsome(4, requests.data(), &found, indices.data(), statuses.data()));
  EXPECT_TRUE(found == 2 && indices[0] == 1 && indices[1] == 3 && statuses[1].MPI_TAG == 3);
  send_to_self(2);
  EXPECT_OK(MPI_Testsome(4, requests.data(), &found, indices.data(), MPI_STATUSES_IGNORE));
  EXPECT_TRUE(found == 1 && indices[0] == 2);
  EXPECT_OK(MPI_Waitsome(4, requests.data(), &found, indices.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(found, MPI_UNDEFINED);
}

TEST_F(Requests, AllReleasesNoneUntilAllAreCompleteAndReportsFailures) {
  send_to_self(1);
  send_to_self(2, 2);
  EXPECT_OK(MPI_Request_get_status(requests[1], &flag, statuses.data()));
  EXPECT_TRUE(flag && statuses[0].MPI_TAG == 1);
  EXPECT_OK(MPI_Request_get_status_all(4, requests.data(), &flag, statuses.data()));
  EXPECT_FALSE(flag);
  EXPECT_OK(MPI_Testall(4, requests.data(), &flag, statuses.data()));
  EXPECT_TRUE(!flag && requests[1] != MPI_REQUEST_NULL);
  send_to_self(3);
  for (MPI_Status& status : statuses) status.MPI_ERROR = -1;
  EXPECT_CLASS(MPI_Testall(4, requests.data(), &flag, statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_TRUE(flag);
  for (int i = 0; i < 4; ++i) {
    EXPECT_CLASS(statuses[i].MPI_ERROR, i == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQ(requests[i], MPI_REQUEST_NULL);
  }
}

TEST_F(Requests, CancelStopsOnlyReceivesThatHaveNotMatched) {
  send_to_self(2);
  for (int tag = 1; tag < 4; ++tag) EXPECT_OK(MPI_Cancel(&requests[tag]));
  EXPECT_OK(MPI_Waitall(4, requests.data(), statuses.data()));
  for (int tag = 1; tag < 4; ++tag) EXPECT_EQ(was_cancelled(statuses[tag]), tag != 2);
  EXPECT_EQ(values, (std::array{0, 0, 2, 0}));
}

TEST(Persistent, EachRoundStartsClean) {
  int received = 0;
  MPI_Request request;
  MPI_Status status;
  MPI_Recv_init(&received, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_SELF, &request);
  EXPECT_OK(MPI_Wait(&request, &status));
  EXPECT_EQ(status.MPI_SOURCE, MPI_ANY_SOURCE);
  MPI_Start(&request);
  EXPECT_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  EXPECT_TRUE(was_cancelled(status));
  for (const int count : {2, 1}) {
    MPI_Start(&request);
    send_to_self(count + 10, count);
    EXPECT_CLASS(MPI_Wait(&request, &status), count == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_TRUE(!was_cancelled(status) && received == count + 10);
  }
  EXPECT_OK(MPI_Request_free(&request));
}

TEST(RequestFree, LetsTheSendFinish) {
  const auto send_data = make_test_data(500000, 4);
  std::vector<std::uint8_t> received(send_data.size());
  MPI_Request request;
  MPI_Isend(send_data.data(), 500000, MPI_BYTE, get_next_rank(), 0, MPI_COMM_WORLD, &request);
  EXPECT_OK(MPI_Request_free(&request));
  MPI_Recv(received.data(), 500000, MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(received == send_data);
}

MPI_Request start_generalized(std::string& calls) {
  static constexpr auto record_call = [](void* state, const char* call) {
    static_cast<std::string*>(state)->append(call);
    return MPI_SUCCESS;
  };
  MPI_Request request;
  EXPECT_OK(MPI_Grequest_start(
      [](void* state, MPI_Status* status) {
        status->MPI_TAG = 77;
        return record_call(state, "query ");
      },
      [](void* state) { return record_call(state, "free "); },
      [](void* state, int /*complete*/) { return record_call(state, "cancel "); }, &calls,
      &request));
  return request;
}

TEST(Generalized, InvokesCallbacksInStandardOrder) {
  std::string calls;
  MPI_Request request = start_generalized(calls);
  MPI_Status status;
  int flag = 1;
  EXPECT_OK(MPI_Test(&request, &flag, &status));
  EXPECT_FALSE(flag);
  MPI_Cancel(&request);
  EXPECT_OK(MPI_Grequest_complete(request));
  MPI_Wait(&request, &status);
  EXPECT_EQ(calls, "cancel query free ");
  EXPECT_EQ(status.MPI_TAG, 77);

  calls.clear();
  request = start_generalized(calls);
  MPI_Request copy = request;
  MPI_Request_free(&request);
  EXPECT_EQ(calls, "");
  MPI_Grequest_complete(copy);
  EXPECT_EQ(calls, "free ");
}

TEST(LongArrays, WaitanyReturnsEachRequestOnceInAnyOrderOfCompletion) {
  constexpr int request_count = 500;
  std::vector<MPI_Request> requests(request_count);
  std::vector<int> tags(request_count);
  std::ranges::iota(tags, 0);
  for (const int tag : tags) MPI_Irecv(nullptr, 0, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
  std::ranges::shuffle(tags, std::mt19937(1));
  int index = 0;
  for (const int tag : tags) {
    MPI_Send(nullptr, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
    EXPECT_OK(MPI_Waitany(request_count, requests.data(), &index, MPI_STATUS_IGNORE));
    EXPECT_EQ(index, tag);
  }
  EXPECT_OK(MPI_Waitany(request_count, requests.data(), &index, MPI_STATUS_IGNORE));
  EXPECT_EQ(index, MPI_UNDEFINED);
}

TEST(LongArrays, ANewOperationProgressesBehindManyBlockedOnes) {
  constexpr int blocked_count = 2000;
  std::vector<MPI_Request> blocked(blocked_count);
  for (MPI_Request& request : blocked) {
    MPI_Isendrecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, nullptr, 0, MPI_INT, get_world_rank(), 1,
                  MPI_COMM_WORLD, &request);
  }
  for (int round = 0; round < 4; ++round) {
    int sum = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (round % 2 == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int is_complete = 0; !is_complete;) MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    EXPECT_EQ(sum, get_world_size());
  }
  for (int i = 0; i < blocked_count; ++i)
    MPI_Send(nullptr, 0, MPI_INT, get_world_rank(), 1, MPI_COMM_WORLD);
  EXPECT_OK(MPI_Waitall(blocked_count, blocked.data(), MPI_STATUSES_IGNORE));
}

}  // namespace
}  // namespace dunlin::test
