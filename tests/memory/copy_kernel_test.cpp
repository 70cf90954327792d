#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include "memory/copy_kernel_tuner.hpp"
#include "memory/shared_copy.hpp"

namespace dunlin::test {
namespace {

// Copies random ranges, and checks the bytes in and around the destination.
void expect_exact_copies(auto copy, Bytes min_size, Bytes max_size, int copy_count) {
  std::mt19937 random(1);
  std::vector<std::byte> source(max_size + 4_KiB);
  std::ranges::generate(source, [&] { return static_cast<std::byte>(random()); });
  for (int i = 0; i < copy_count; ++i) {
    const Bytes size = min_size + (random() % (max_size - min_size + 1) >> random() % 6);
    const Bytes source_offset = random() % 4_KiB;
    const Bytes destination_offset = i % 2 ? random() % 4_KiB : source_offset + random() % 64;
    std::vector<std::byte> destination(size + 5_KiB, std::byte{0x5a});
    std::vector<std::byte> expected = destination;
    std::copy_n(&source[source_offset], size, &expected[destination_offset]);
    copy(&destination[destination_offset], &source[source_offset], size);
    ASSERT_EQ(std::memcmp(destination.data(), expected.data(), expected.size()), 0)
        << size << " bytes from offset " << source_offset << " to " << destination_offset;
  }
}

TEST(CopyKernels, CopyAtAnyAlignment) {
  for (const CopyFunctions& functions : get_copy_function_sets()) {
    for (const CopyFunction function : functions) {
      expect_exact_copies(function, cache_line_bytes, 5_KiB, 300);
    }
  }
}

TEST(TunedCopies, AreExactDuringAndBetweenMeasurements) {
  for (const CopyTarget target : {CopyTarget::shared, CopyTarget::adopted}) {
    expect_exact_copies([&](auto... arguments) { copy_to_shared(arguments..., target); }, 0,
                        300_KiB, 600);
  }
  expect_exact_copies(copy_to_local, 0, 300_KiB, 600);
}

using Durations = std::array<os::Nanoseconds, copy_kernel_count>;

// Returns how many of `copy_count` copies used each kernel.
std::array<int, copy_kernel_count> simulate_copies(CopyKernelTuner& tuner, CopyTarget target,
                                                   const Durations& durations, int copy_count) {
  std::array<int, copy_kernel_count> counts{};
  for (int i = 0; i < copy_count; ++i) {
    const auto index = std::to_underlying(tuner.get_kernel());
    ++counts[index];
    if (tuner.is_measuring()) {
      tuner.record_sample(target, 16_KiB, i % 29 == 0 ? os::millisecond : durations[index]);
    } else {
      tuner.record_untimed_copy(16_KiB);
    }
  }
  return counts;
}

TEST(CopyKernelTuner, FollowsTheFastestKernelDespitePreemptions) {
  CopyKernelTuner tuner;
  for (const int fastest : {0, 3, 2, 1, 3}) {
    Durations durations{3000, 3000, 3000, 3000};
    durations[fastest] = 1000;
    EXPECT_GT(simulate_copies(tuner, CopyTarget::shared, durations, 20'000)[fastest], 18'000);
  }
}

TEST(CopyKernelTuner, NeedsALargeGainForNonTemporalStores) {
  constexpr auto non_temporal = std::to_underlying(CopyKernel::non_temporal);
  CopyKernelTuner shared_tuner;
  EXPECT_LT(simulate_copies(shared_tuner, CopyTarget::shared, {1000, 1000, 1000, 800},
                            20'000)[non_temporal],
            400);
  CopyKernelTuner local_tuner;
  EXPECT_EQ(
      simulate_copies(local_tuner, CopyTarget::local, {1000, 1000, 1000, 1}, 20'000)[non_temporal],
      0);
}

}  // namespace
}  // namespace dunlin::test
