#include "memory/shared_chunk_counter.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

TEST(SharedChunkCounter, AssignsEachChunkOnceAndReportsOutcomeToLastEnd) {
  SharedChunkCounter counter;
  const auto generation = counter.get_generation();
  EXPECT_EQ(counter.try_claim_chunk(SharedChunkCounter::End::back, generation, 3), 2U);
  EXPECT_FALSE(counter.try_revoke());
  EXPECT_EQ(counter.try_claim_chunk(SharedChunkCounter::End::front, generation, 3), 0U);
  EXPECT_EQ(counter.try_claim_chunk(SharedChunkCounter::End::front, generation, 3), 1U);
  EXPECT_EQ(counter.try_claim_chunk(SharedChunkCounter::End::back, generation, 3), std::nullopt);
  EXPECT_EQ(counter.report_chunks(1, false, 3), SharedChunkCounter::Outcome::unfinished);
  EXPECT_EQ(counter.report_chunks(2, true, 3), SharedChunkCounter::Outcome::failed);
  counter.advance_generation();
  EXPECT_EQ(counter.try_claim_chunk(SharedChunkCounter::End::front, generation, 3), std::nullopt);
  EXPECT_TRUE(counter.try_revoke());
}

TEST(SharedChunkCounter, OutcomeIsVisibleToTheEndThatReportedFirst) {
  using enum SharedChunkCounter::Outcome;
  SharedChunkCounter counter;
  for (const bool is_copied : {false, true}) {
    counter.advance_generation();
    EXPECT_EQ(counter.report_chunks(2, true, 3), unfinished);
    EXPECT_EQ(counter.get_outcome(3), unfinished);
    counter.report_chunks(1, is_copied, 3);
    EXPECT_EQ(counter.get_outcome(3), is_copied ? copied : failed);
  }
}

}  // namespace
}  // namespace dunlin
