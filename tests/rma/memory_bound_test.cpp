// The per-peer tables of a window on 1,024 nodes of 128 ranks.
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <vector>

#include "os/shared_file.hpp"
#include "rma/tuning.hpp"
#include "rma/window/descriptor_table.hpp"
#include "rma/window/peer_table.hpp"
#include "support/allocated_bytes.hpp"

namespace dunlin::rma {
namespace {

constexpr int ranks_per_node = 128;
constexpr int rank_count = 1024 * ranks_per_node;

using test::get_allocated_bytes;

// The private pages of the mappings that exclude huge pages, as a PeerTable's does.
std::int64_t get_resident_table_bytes() {
  std::ifstream smaps("/proc/self/smaps");
  std::int64_t total_kibibytes = 0;
  std::int64_t kibibytes = 0;
  for (std::string word; smaps >> word;) {
    if (word == "Anonymous:") smaps >> kibibytes;
    if (word == "nh") total_kibibytes += kibibytes;
  }
  return total_kibibytes * 1024;
}

TEST(MemoryBound, DescriptorsOfOtherNodesExistOncePerNode) {
  constexpr Rank owner = 700 * ranks_per_node;
  const os::Fd file = os::make_shared_file("test");
  shm::SharedSegment owner_segment(file.get(), 2), reader_segment(file.get(), 2);
  shm::Heap owner_heap(owner_segment), reader_heap(reader_segment);
  std::vector<Rank> local_ranks(ranks_per_node);
  std::ranges::iota(local_ranks, owner);
  std::vector<DescriptorRecord> batch(tuning::descriptors_per_exchange);
  EXPECT_LE(std::span(batch).size_bytes(), 288_KiB);

  const std::int64_t initial_bytes = get_allocated_bytes();
  DescriptorTable owner_table(rank_count, local_ranks, owner, owner_segment);
  DescriptorTable reader_table(rank_count, local_ranks, owner, reader_segment);
  const SharedOffset node_table = owner_table.make_record(owner, {}, owner_heap).node_table;
  EXPECT_EQ(reader_table.make_record(owner + 1, {}, reader_heap).node_table, SharedOffset::none);
  for (Rank first_rank = 0; first_rank < rank_count; first_rank += std::ssize(batch)) {
    for (Rank rank = first_rank; DescriptorRecord& record : batch) {
      record = {{.disp_unit = rank}, rank == owner ? node_table : SharedOffset::none};
      ++rank;
    }
    owner_table.store_records(first_rank, batch);
    reader_table.store_records(first_rank, batch);
  }
  for (Rank rank = 0; rank < rank_count; ++rank) ASSERT_EQ(reader_table.get(rank).disp_unit, rank);

  EXPECT_LE((get_allocated_bytes() - initial_bytes) / 2, 10 * 1024);
  struct stat file_status{};
  fstat(file.get(), &file_status);
  // The margin covers the segment's header, and huge pages.
  EXPECT_LE(file_status.st_blocks * 512, 64 * rank_count + (6 << 20));
  static_assert(sizeof(WindowDescriptor) <= 64);
}

TEST(MemoryBound, OnlyUsedTargetsTakeMemory) {
  static_assert(sizeof(Target) <= 512);
  const std::int64_t initial_resident_bytes = get_resident_table_bytes();
  const std::int64_t initial_bytes = get_allocated_bytes();
  PeerTable<Rank> table(rank_count);
  // The neighbors in a grid of 32 x 64 x 64 ranks, which are on at most 4 pages.
  const std::vector<Rank> used_ranks{65'904, 69'936, 69'999, 70'001, 70'064, 74'096};
  for (const Rank rank : used_ranks) table.insert(rank, std::make_unique<Rank>(rank));
  for (Rank rank = -1; rank <= rank_count; ++rank) {
    const Rank* entry = table.find(rank);
    if (!entry) continue;
    ASSERT_EQ(*entry, rank);
  }
  EXPECT_LE(get_allocated_bytes() - initial_bytes, 4096);
  EXPECT_LE(get_resident_table_bytes() - initial_resident_bytes,
            static_cast<std::int64_t>(4 * os::get_page_size()));

  EXPECT_EQ(table.list_entries().size(), used_ranks.size());
  for (const Rank rank : used_ranks) EXPECT_NE(table.find(rank), nullptr);
  table.clear();
  for (const Rank rank : used_ranks) EXPECT_EQ(table.find(rank), nullptr);
}

}  // namespace
}  // namespace dunlin::rma
