#include "rma/window/epoch_lock.hpp"

#include <gtest/gtest.h>

namespace dunlin::rma {
namespace {

TEST(EpochLock, GrantsWaitingRequestsInOrder) {
  EpochLock lock{};
  ASSERT_TRUE(LockRequest(lock, LockMode::shared).try_acquire());
  LockRequest writer(lock, LockMode::exclusive);
  LockRequest reader(lock, LockMode::shared);
  EXPECT_FALSE(writer.try_acquire());
  EXPECT_FALSE(reader.try_acquire());

  EXPECT_TRUE(lock.release(LockMode::shared));
  EXPECT_FALSE(reader.try_acquire());
  ASSERT_TRUE(writer.try_acquire());
  EXPECT_FALSE(reader.try_acquire());

  EXPECT_TRUE(lock.release(LockMode::exclusive));
  EXPECT_TRUE(reader.try_acquire());
}

}  // namespace
}  // namespace dunlin::rma
