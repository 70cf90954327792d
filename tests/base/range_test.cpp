#include "base/range.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

TEST(Range, IntersectionIsEmptyUnlessRangesOverlap) {
  const Range range{10, 20};
  EXPECT_EQ(range.intersect({15, 30}).begin, 15U);
  EXPECT_EQ(range.intersect({15, 30}).size(), 5U);
  EXPECT_TRUE(range.intersect({20, 30}).empty());
  EXPECT_TRUE(range.intersect({0, 5}).empty());
}

}  // namespace
}  // namespace dunlin
