// ChoiceTuner, on a synthetic clock.
#include "memory/choice_tuner.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

struct Cost {
  os::Nanoseconds duration;
  os::Nanoseconds gap;  // until the program's next operation
};

class ChoiceTunerTest : public testing::Test {
 protected:
  // Returns how many operations used the alternative.
  int run_operations(int count, Cost default_cost, Cost alternative_cost) {
    int alternative_count = 0;
    for (int index = 0; index < count; ++index) {
      const bool is_alternative = tuner.selects_alternative();
      const Cost cost = is_alternative ? alternative_cost : default_cost;
      now += cost.duration;
      tuner.record_sample({is_alternative, 1_KiB, cost.duration, now, is_duration_comparable});
      now += cost.gap;
      alternative_count += is_alternative ? 1 : 0;
    }
    return alternative_count;
  }

  ChoiceTuner tuner;
  os::Nanoseconds now = 1;
  bool is_duration_comparable = true;
};

TEST_F(ChoiceTunerTest, ThePeriodDecidesInAShortLoop) {
  EXPECT_GT(run_operations(1000, {1000, 3000}, {1500, 500}), 900);
}

TEST_F(ChoiceTunerTest, TheDurationDecidesInALongLoop) {
  EXPECT_LT(run_operations(1000, {1000, 300'000}, {1500, 50'000}), 100);
}

TEST_F(ChoiceTunerTest, KeepsTheDefaultWithoutAComparableTime) {
  is_duration_comparable = false;
  EXPECT_LT(run_operations(1000, {2000, 300'000}, {1000, 300'000}), 100);
}

TEST_F(ChoiceTunerTest, ReturnsToTheDefaultWithoutAComparableTime) {
  is_duration_comparable = false;
  run_operations(100, {2000, 0}, {1000, 0});
  ASSERT_EQ(tuner.is_alternative_best(), true);
  run_operations(1000, {2000, 300'000}, {1000, 300'000});
  EXPECT_EQ(tuner.is_alternative_best(), false);
}

TEST_F(ChoiceTunerTest, FollowsAChangeBeforeTheBackoffEnds) {
  run_operations(20'000, {1000, 0}, {2000, 0});
  EXPECT_EQ(tuner.is_alternative_best(), false);
  run_operations(150, {4000, 0}, {2000, 0});
  EXPECT_EQ(tuner.is_alternative_best(), true);
}

TEST_F(ChoiceTunerTest, OneWonRoundDoesNotChangeTheChoice) {
  run_operations(2 * (choice_warmup_count + choice_timed_count), {4000, 0}, {2000, 0});
  EXPECT_LT(run_operations(100, {1000, 0}, {2000, 0}), 15);
}

}  // namespace
}  // namespace dunlin
