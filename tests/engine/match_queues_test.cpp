// Both queues against a reference implementation: a list, searched from its oldest entry.

#include "engine/matching/match_queues.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <list>
#include <random>

namespace dunlin {
namespace {

bool is_match(const MatchKey& match_key, const MatchKey& exact_key) {
  return apply_wildcard_mask(get_wildcard_mask(match_key), exact_key) == match_key;
}

MatchKey make_random_key(std::mt19937& random, unsigned tag_count) {
  return {4 * (random() % 3), static_cast<Proc>(random() % 4),
          static_cast<Tag>(random() % tag_count)};
}

class Matching : public testing::TestWithParam<unsigned> {};

TEST_P(Matching, MessageMatchesOldestPostedReceive) {
  std::mt19937 random(GetParam());
  std::deque<Request> requests;
  std::list<Request*> reference;
  PostedQueue posted;
  for (int step = 0; step < 6000; ++step) {
    const MatchKey exact_key = make_random_key(random, GetParam());
    if (random() % 8 < (step < 3000 ? 7U : 2U)) {
      Request& request = requests.emplace_back();
      request.match_key =
          apply_wildcard_mask(random() % 4 ? 0 : static_cast<int>(random() % 4), exact_key);
      posted.add(request);
      reference.push_back(&request);
      continue;
    }
    const auto oldest = std::ranges::find_if(
        reference, [&](Request* candidate) { return is_match(candidate->match_key, exact_key); });
    if (oldest != reference.end() && random() % 8 == 0) {
      posted.remove(**oldest);  // it is cancelled
    } else {
      ASSERT_EQ(posted.pop_match(exact_key), oldest == reference.end() ? nullptr : *oldest);
    }
    if (oldest != reference.end()) reference.erase(oldest);
    ASSERT_EQ(posted.empty(), reference.empty());
  }
}

TEST_P(Matching, ReceiveMatchesOldestUnexpectedMessage) {
  std::mt19937 random(GetParam());
  std::deque<UnexpectedMessage> messages;
  std::list<UnexpectedMessage*> reference;
  UnexpectedQueue unexpected;
  for (int step = 0; step < 6000; ++step) {
    const MatchKey exact_key = make_random_key(random, GetParam());
    if (step < 1500 || random() % 2) {
      unexpected.add(messages.emplace_back(), exact_key);
      reference.push_back(&messages.back());
      continue;
    }
    const MatchKey match_key = apply_wildcard_mask(static_cast<int>(random() % 4), exact_key);
    const auto oldest = std::ranges::find_if(reference, [&](UnexpectedMessage* candidate) {
      return is_match(match_key, candidate->get_match_key());
    });
    ASSERT_EQ(unexpected.find_first(match_key), oldest == reference.end() ? nullptr : *oldest);
    if (oldest == reference.end()) continue;
    unexpected.remove(**oldest);
    reference.erase(oldest);
  }
}

INSTANTIATE_TEST_SUITE_P(Tags, Matching, testing::Values(1, 5, 2000));

}  // namespace
}  // namespace dunlin
