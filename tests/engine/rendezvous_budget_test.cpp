#include "engine/protocol/rendezvous_budget.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

TEST(RendezvousBudget, CalibratesAfterFirstMessagesThenFollowsReceiver) {
  RendezvousBudget budget;
  const auto count_rendezvous = [&](int message_count) {
    int rendezvous_count = 0;
    for (int i = 0; i < message_count; ++i) {
      const bool is_rendezvous = budget.has_budget(64_KiB);
      is_rendezvous ? budget.record_rendezvous(64_KiB) : budget.record_eager(64_KiB);
      rendezvous_count += is_rendezvous ? 1 : 0;
    }
    return rendezvous_count;
  };
  EXPECT_EQ(count_rendezvous(16), 0);
  EXPECT_EQ(count_rendezvous(1000), engine_tuning::calibration_rendezvous_count);
  budget.set_budget(64_KiB, 300);
  EXPECT_FALSE(budget.has_budget(transport::max_eager_bytes));
  EXPECT_EQ(count_rendezvous(1000), 300);
}

}  // namespace
}  // namespace dunlin
