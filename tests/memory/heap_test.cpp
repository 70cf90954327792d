#include "transport/shm/segment/heap.hpp"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/error.hpp"
#include "os/shared_file.hpp"

namespace dunlin::shm {
namespace {

struct SharedHeap : testing::Test {
  os::Fd file = os::make_shared_file("test");
  SharedSegment segment{file.get(), 2};
  Heap heap{segment};
};

TEST_F(SharedHeap, LockedMemoryIsZeroedToo) {
  constexpr Bytes size = 64_KiB;
  std::byte* used = heap.allocate_zeroed(size);
  ASSERT_EQ(syscall(SYS_mlock, used, size), 0);  // the sanitizers' mlock does nothing
  std::fill_n(used, size, std::byte{1});
  heap.free(used);
  ASSERT_EQ(heap.allocate_zeroed(size), used);
  EXPECT_EQ(std::count(used, used + size, std::byte{0}), size);
}

TEST_F(SharedHeap, AllocationsAreAlignedDisjointAndVisibleInAnotherMapping) {
  SharedSegment second_mapping(file.get(), 2);
  std::mt19937 random(7);
  std::map<std::byte*, Bytes> live;
  for (int step = 0; step < 3000; ++step) {
    if (live.size() > 100) {
      const auto victim = std::next(live.begin(), static_cast<int>(random() % live.size()));
      ASSERT_TRUE(heap.free(victim->first));
      ASSERT_FALSE(heap.free(victim->first));
      live.erase(victim);
    }
    const Bytes size = 1 + random() % (random() % 16 ? 1000 : 20_MiB);
    const Bytes alignment = Bytes{1} << random() % 14;
    std::byte* start = heap.allocate_zeroed(size, alignment);
    ASSERT_EQ(reinterpret_cast<Bytes>(start) % alignment, 0U);
    const auto successor = live.lower_bound(start);
    ASSERT_TRUE(successor == live.end() || start + size <= successor->first);
    ASSERT_TRUE(successor == live.begin() ||
                std::prev(successor)->first + std::prev(successor)->second <= start);
    ASSERT_EQ(start[size - 1], std::byte{0});
    start[size - 1] = std::byte{42};
    ASSERT_EQ(second_mapping.resolve(heap.get_memory_handle(start, size).shared_offset)[size - 1],
              std::byte{42});
    live.emplace(start, size);
  }
  EXPECT_EQ(heap.get_memory_handle(&random, 8).shared_offset, SharedOffset::none);
  EXPECT_THROW(heap.allocate(Bytes{1} << 60), Error);
}

}  // namespace
}  // namespace dunlin::shm
