#include "engine/proc_map.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace dunlin {
namespace {

TEST(ProcMap, MatchesAnOrderedMap) {
  std::mt19937 random(1);
  for (const auto& [self, job_size] :
       {std::pair(0, 1), {700, 900}, {0, 3000}, {1500, 3000}, {2999, 3000}}) {
    ProcMap<int> map(Proc(self), job_size);
    std::map<Proc, int> expected;
    for (int step = 0; step < 20'000; ++step) {
      const auto proc = static_cast<Proc>(random() % 3200);  // also of other jobs
      const int* found = map.find(proc);
      ASSERT_EQ(found ? *found : -1, expected.contains(proc) ? expected[proc] : -1);
      if (random() % 3 == 0) {
        map.erase(proc);
        expected.erase(proc);
      } else {
        expected[proc] = map.insert(proc, std::make_unique<int>(step));
      }
    }
    std::size_t visited_count = 0;
    map.for_each([&](int /*value*/) { ++visited_count; });
    EXPECT_EQ(visited_count, expected.size());
  }
}

}  // namespace
}  // namespace dunlin
