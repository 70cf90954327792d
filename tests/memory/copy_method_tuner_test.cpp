#include "transport/copy_method_tuner.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

TEST(CopyMethodTuner, SelectsFasterMethod) {
  CopyMethodTuner tuner;
  for (const CopyMethod faster : {CopyMethod::single_copy, CopyMethod::pipelined}) {
    int correct_count = 0;
    for (int i = 0; i < 20000; ++i) {
      const CopyMethod method = tuner.select_method(1_MiB, false);
      tuner.record_transfer(1_MiB, false, method, method == faster ? 30000 : 60000);
      correct_count += method == faster ? 1 : 0;
    }
    EXPECT_GT(correct_count, 15000);
  }
}

TEST(CopyMethodTuner, LimitsMeasurementsOfMuchSlowerMethod) {
  CopyMethodTuner tuner;
  const auto count_slow_selections = [&](Bytes size) {
    int slow_count = 0;
    for (int i = 0; i < 40; ++i) {
      const CopyMethod method = tuner.select_method(size, false);
      tuner.record_transfer(size, false, method, method == CopyMethod::pipelined ? size : 2 * size);
      slow_count += method == CopyMethod::single_copy ? 1 : 0;
    }
    return slow_count;
  };
  EXPECT_EQ(count_slow_selections(1_MiB), 3);
  EXPECT_EQ(count_slow_selections(64_MiB), 0);
}

TEST(CopyMethodTuner, RmaUsesSingleCopyOnlyForContiguousDataAndANonPollingTarget) {
  EXPECT_EQ(CopyMethodTuner::select_rma_method(true, false), CopyMethod::single_copy);
  EXPECT_EQ(CopyMethodTuner::select_rma_method(true, true), CopyMethod::pipelined);
  EXPECT_EQ(CopyMethodTuner::select_rma_method(false, false), CopyMethod::pipelined);
}

}  // namespace
}  // namespace dunlin
