#include "os/biased_lock.hpp"

#include <gtest/gtest.h>

#include <mutex>
#include <thread>

namespace dunlin {
namespace {

TEST(BiasedLock, ExcludesWhileBiasOwnerChanges) {
  os::BiasedLock lock(os::BiasedLock::slot_count - 1);
  std::int64_t total = 0;
  const auto add = [&] {
    for (int burst = 0; burst < 100; ++burst) {
      for (int i = 0; i < 1000; ++i) {
        const std::scoped_lock outer(lock);
        const std::scoped_lock inner(lock);
        ++total;
      }
      std::this_thread::yield();
    }
  };
  {
    const std::jthread first(add);
    const std::jthread second(add);
    add();
  }
  EXPECT_EQ(total, 300000);
}

}  // namespace
}  // namespace dunlin
