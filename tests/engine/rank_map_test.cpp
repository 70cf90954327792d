#include "engine/rank_map.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

TEST(RankMap, FindsRanksInStridedAndIrregularMaps) {
  const RankMap strided(std::vector{Proc{9}, Proc{6}, Proc{3}});
  EXPECT_EQ(strided, RankMap(Proc{9}, 3, -3));
  EXPECT_EQ(strided.find_rank(Proc{3}), 2);
  EXPECT_EQ(strided.find_rank(Proc{0}), undefined);
  EXPECT_EQ(strided.find_rank(Proc{7}), undefined);
  const RankMap irregular(std::vector{Proc{9}, Proc{2}, Proc{3}});
  EXPECT_NE(strided, irregular);
  EXPECT_EQ(irregular.find_rank(Proc{2}), 1);
  EXPECT_EQ(irregular.find_rank(Proc{4}), undefined);
}

}  // namespace
}  // namespace dunlin
