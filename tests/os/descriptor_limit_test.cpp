#include "os/descriptor_limit.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstdlib>
#include <print>

namespace dunlin::os {
namespace {

// A process cannot restore its hard limit.
[[noreturn]] void print_soft_limits() {
  rlimit limit{200, 600};
  setrlimit(RLIMIT_NOFILE, &limit);
  for (const int count : {100, 50, 1000}) {
    reserve_descriptors(count);
    getrlimit(RLIMIT_NOFILE, &limit);
    std::print(stderr, "{};", limit.rlim_cur);
  }
  std::_Exit(0);
}

TEST(DescriptorLimitDeathTest, GrowsOnlyWhenNeededAndUpToTheHardLimit) {
  EXPECT_EXIT(print_soft_limits(), testing::ExitedWithCode(0), "200;350;600;");
}

}  // namespace
}  // namespace dunlin::os
