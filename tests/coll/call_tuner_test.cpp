// CallTuner, on a synthetic clock.
#include "coll/shm/call_tuner.hpp"

#include <gtest/gtest.h>

namespace dunlin::coll {
namespace {

constexpr int rank_count = 8;
const Signature large_alltoall{Kind::alltoall, proc_null, 200_KiB};

class CallTunerTest : public testing::Test {
 protected:
  // Each inverted choice adds its penalty to a call's duration.
  void run_calls(const Signature& signature, os::Nanoseconds store_penalty,
                 os::Nanoseconds export_penalty) {
    for (int index = 0; index < 200; ++index) {
      ASSERT_TRUE(measuring_rank.begin_call(signature));
      const os::Nanoseconds start_time = now;
      now += 1000 +
             (measuring_rank.get_store_mode() == StoreMode::non_temporal ? store_penalty : 0) +
             (measuring_rank.inverts_default(TunedChoice::export_buffer) ? export_penalty : 0);
      measuring_rank.record_call(start_time, now);
    }
    ASSERT_FALSE(other_rank.begin_call(signature));
  }

  ShmHeader header{};
  CallTuner measuring_rank{header, rank_count, true, true};
  CallTuner other_rank{header, rank_count, true, false};
  os::Nanoseconds now = 1;
};

TEST_F(CallTunerTest, AllRanksAdoptFasterNonTemporalStores) {
  run_calls(large_alltoall, -300, 300);
  EXPECT_EQ(other_rank.get_store_mode(), StoreMode::non_temporal);
  EXPECT_FALSE(other_rank.inverts_default(TunedChoice::export_buffer));
}

TEST_F(CallTunerTest, AllRanksAdoptAFasterExport) {
  run_calls(large_alltoall, 300, -300);
  EXPECT_EQ(other_rank.get_store_mode(), StoreMode::by_size);
  EXPECT_TRUE(other_rank.inverts_default(TunedChoice::export_buffer));
}

TEST_F(CallTunerTest, AChoiceDoesNotAffectOtherCalls) {
  run_calls(large_alltoall, -300, -300);
  for (const Signature& signature :
       {Signature{Kind::allgather, proc_null, large_alltoall.bytes},
        Signature{Kind::alltoall, proc_null, 1_KiB}, Signature{Kind::alltoallv}}) {
    other_rank.begin_call(signature);
    EXPECT_EQ(other_rank.get_store_mode(), StoreMode::by_size);
    EXPECT_FALSE(other_rank.inverts_default(TunedChoice::export_buffer));
  }
}

TEST_F(CallTunerTest, OversubscribedRanksTimeOnlyLargeExchanges) {
  EXPECT_FALSE(measuring_rank.begin_call({Kind::bcast, 0, 8_MiB}));
  EXPECT_FALSE(measuring_rank.begin_call({Kind::gather, 0, 1_MiB}));
  EXPECT_FALSE(measuring_rank.begin_call({Kind::alltoall, proc_null, 32_KiB}));
  EXPECT_TRUE(CallTuner(header, rank_count, false, true).begin_call({Kind::bcast, 0, 8_MiB}));
}

}  // namespace
}  // namespace dunlin::coll
