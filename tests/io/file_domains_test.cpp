#include "io/file_domains.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace dunlin::io {
namespace {

using testing::ElementsAre;
using testing::Pair;

FileLayout make_striped_layout(Bytes stripe_bytes, int stripe_count) {
  return {.is_local = false, .block_bytes = 4_MiB, .striping = {stripe_bytes, stripe_count}};
}

NodeLookup make_block_placement(int ranks_per_node) {
  return [=](Rank rank) { return rank / ranks_per_node; };
}

// Returns the window size and the number of windows for each aggregator.
std::pair<Bytes, std::int64_t> fit_windows(const FileLayout& layout, Bytes buffer_bytes) {
  FileDomains domains;
  domains.fit_windows(layout, buffer_bytes);
  return {domains.window_bytes, domains.windows_per_aggregator};
}

TEST(FileDomains, AWindowIsAWholeNumberOfBlocksOrOneStripe) {
  EXPECT_THAT(fit_windows({.block_bytes = 4_KiB}, 10'000), Pair(8_KiB, 1));
  EXPECT_THAT(fit_windows(make_striped_layout(3_MiB, 1), 16_MiB), Pair(15_MiB, 1));
  EXPECT_THAT(fit_windows(make_striped_layout(3_MiB, 0), 16_MiB), Pair(15_MiB, 1));
  EXPECT_THAT(fit_windows(make_striped_layout(3_MiB, 4), 16_MiB), Pair(3_MiB, 5));
}

TEST(FileDomains, ABufferSmallerThanAStripeIsNotExceeded) {
  EXPECT_THAT(fit_windows({.block_bytes = 4_KiB}, 1), Pair(1U, 1));
  EXPECT_THAT(fit_windows(make_striped_layout(1_MiB, 4), 1001), Pair(1001U, 1));
}

TEST(FileDomains, TheDefaultBufferHoldsAStripe) {
  EXPECT_EQ(select_buffer_bytes({.block_bytes = 4_KiB}), 512_KiB);
  EXPECT_EQ(select_buffer_bytes(make_striped_layout(1_MiB, 4)), 16_MiB);
  EXPECT_EQ(select_buffer_bytes(make_striped_layout(64_MiB, 4)), 64_MiB);
  EXPECT_EQ(select_buffer_bytes(make_striped_layout(2_GiB, 4)), 1_GiB);
}

TEST(FileDomains, TheDefaultAggregatorCountFitsTheNodesAndTargets) {
  const auto select_count = [](int rank_count, int ranks_per_node, int stripe_count) {
    return select_aggregator_count(make_striped_layout(1_MiB, stripe_count), rank_count,
                                   make_block_placement(ranks_per_node));
  };
  EXPECT_EQ(select_count(1, 1, 48), 1);
  EXPECT_EQ(select_count(5, 5, 0), 5);
  EXPECT_EQ(select_count(64, 64, 0), 8);
  EXPECT_EQ(select_count(64, 2, 0), 32);
  EXPECT_EQ(select_count(64, 64, 3), 6);
  EXPECT_EQ(select_count(64, 64, 20), 20);
  EXPECT_EQ(select_count(20, 20, 48), 16);
  EXPECT_EQ(select_count(20, 20, 47), 20);
  EXPECT_EQ(select_count(131'072, 128, 100), 8100);
}

TEST(FileDomains, EachAggregatorAccessesOneTarget) {
  constexpr int rank_count = 131'072;
  const FileLayout layout = make_striped_layout(1_MiB, 48);
  const NodeLookup get_node = make_block_placement(128);
  FileDomains domains;
  domains.fit_windows(layout, select_buffer_bytes(layout));
  domains.aggregators = std::make_shared<const std::vector<Rank>>(select_aggregators(
      select_aggregator_count(layout, rank_count, get_node), rank_count, get_node));
  EXPECT_LE(domains.aggregators->capacity() * sizeof(Rank), rank_count / 4U);
  std::map<Rank, int> target_by_aggregator;
  for (std::int64_t index = 0; index < 30'000; ++index) {
    const int target = index * domains.window_bytes / 1_MiB % 48;
    ASSERT_EQ(target_by_aggregator.try_emplace(domains.get_aggregator(index), target).first->second,
              target);
  }
}

TEST(Aggregators, AlternateBetweenNodesAndAreSpacedWithinThem) {
  EXPECT_THAT(select_aggregators(3, 10, make_block_placement(10)), ElementsAre(0, 3, 6));
  EXPECT_THAT(select_aggregators(4, 16, make_block_placement(8)), ElementsAre(0, 8, 4, 12));
  EXPECT_THAT(select_aggregators(4, 16, [](Rank rank) { return rank % 4; }),
              ElementsAre(0, 1, 2, 3));
}

TEST(Aggregators, AreDistinctAndBalancedForAnyPlacement) {
  std::mt19937 random(1);
  for (int iteration = 0; iteration < 300; ++iteration) {
    SCOPED_TRACE(iteration);
    std::vector<int> node_by_rank(1 + random() % 60);
    for (int& node : node_by_rank) node = 7 * static_cast<int>(random() % (1 + random() % 9));
    const int aggregator_count = 1 + random() % node_by_rank.size();
    const std::vector<Rank> aggregators = select_aggregators(
        aggregator_count, node_by_rank.size(), [&](Rank rank) { return node_by_rank.at(rank); });
    ASSERT_EQ(std::ssize(std::set(aggregators.begin(), aggregators.end())), aggregator_count);

    std::map<int, int> count_by_node;
    int max_count = 0;
    for (const Rank rank : aggregators) {
      max_count = std::max(max_count, ++count_by_node[node_by_rank.at(rank)]);
    }
    for (const int node : node_by_rank) {
      ASSERT_GE(count_by_node[node],
                std::min<int>(max_count - 1, std::ranges::count(node_by_rank, node)));
    }
  }
}

}  // namespace
}  // namespace dunlin::io
