// The cache of large blocks, as the heap's statistics show it.
#include "base/pool.hpp"

#include <gtest/gtest.h>
#include <malloc.h>

#include <vector>

namespace dunlin {
namespace {

Bytes get_allocated_bytes() {
  const auto statistics = mallinfo2();
  return statistics.uordblks + statistics.hblkhd;
}

void allocate_and_free(Bytes size, Bytes block_count) {
  std::vector<void*> blocks(block_count);
  for (void*& block : blocks) block = Pool::allocate(size);
  for (void* block : blocks) Pool::free(block, size);
}

class PoolTest : public testing::Test {
 protected:
  void SetUp() override {
    if (get_allocated_bytes() == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  }
};

TEST_F(PoolTest, CachesALargeBlockAfterOtherSizesHaveFilledTheCache) {
  constexpr Bytes size = 1'000'000;
  allocate_and_free(64_KiB, 2 * pool_tuning::max_cached_bytes / 64_KiB);
  allocate_and_free(size, 1);
  const Bytes allocated_bytes = get_allocated_bytes();
  void* block = Pool::allocate(size);
  EXPECT_EQ(get_allocated_bytes(), allocated_bytes);
  Pool::free(block, size);
}

TEST_F(PoolTest, BoundsTheCachedBytes) {
  const Bytes initial_bytes = get_allocated_bytes();
  for (Bytes size = 3_KiB; size < 4 * pool_tuning::max_cached_block_bytes; size *= 2) {
    allocate_and_free(size, 8);
    EXPECT_LE(get_allocated_bytes(), initial_bytes + pool_tuning::max_cached_bytes + 128_KiB)
        << size;
  }
}

}  // namespace
}  // namespace dunlin
