#include "os/affinity.hpp"

#include <gtest/gtest.h>
#include <sched.h>

namespace dunlin {
namespace {

TEST(Affinity, SpreadingPreservesAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  const int thread_count = 2 * CPU_COUNT(&before) + 1;
  for (int index = 0; index < thread_count; ++index) {
    os::migrate_to_balanced_cpu(index, thread_count);
    cpu_set_t after;
    ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }
}

}  // namespace
}  // namespace dunlin
