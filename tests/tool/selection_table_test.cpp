#include "tool/report/selection_table.hpp"

#include <gmock/gmock.h>

#include <format>
#include <thread>

namespace dunlin::tool {
namespace {

using testing::ElementsAre;

void add_call(SelectionTable& table, std::string_view operation, std::string_view algorithm,
              Bytes size) {
  table.add({SelectionKind::collective, operation, algorithm, size, size, 1});
}

std::vector<std::string> format_rows(const SelectionTable& table) {
  std::vector<std::string> lines;
  for (const Selection& row : table.get_merged_rows()) {
    lines.push_back(std::format("{} {} {}-{} x{}", row.operation, row.algorithm, row.min_bytes,
                                row.max_bytes, row.count));
  }
  return lines;
}

TEST(SelectionTable, MergesSizeClassesOfOneAlgorithm) {
  SelectionTable table;
  for (const Bytes size : {5000, 0, 8, 4100}) add_call(table, "bcast", "tree", size);
  add_call(table, "bcast", "chain", 5001);
  add_call(table, "reduce", "tree", 16384);
  EXPECT_THAT(format_rows(table), ElementsAre("bcast tree 0-5000 x4", "bcast chain 5001-5001 x1",
                                              "reduce tree 16384-16384 x1"));
}

TEST(SelectionTable, DoesNotMergeAcrossAnotherAlgorithm) {
  SelectionTable table;
  for (const Bytes size : {8, 4096}) add_call(table, "bcast", "tree", size);
  add_call(table, "bcast", "chain", 256);
  EXPECT_THAT(format_rows(table), ElementsAre("bcast tree 8-8 x1", "bcast chain 256-256 x1",
                                              "bcast tree 4096-4096 x1"));
}

TEST(SelectionTable, MergesAlgorithmsThatShareSizes) {
  SelectionTable table;
  for (const Bytes size : {8, 64, 512}) {
    add_call(table, "bcast", "tree", size);
    add_call(table, "bcast", "chain", size);
  }
  EXPECT_THAT(format_rows(table), ElementsAre("bcast chain 8-512 x3", "bcast tree 8-512 x3"));
}

TEST(SelectionTable, SerializationPreservesAllFields) {
  const std::string text = serialize_selection(
      {SelectionKind::point_to_point, "internal send", "eager", 1ULL << 40, (1ULL << 41) - 1, 7});
  SelectionTable table;
  table.add(parse_selection(text));
  EXPECT_EQ(parse_selection(text).kind, SelectionKind::point_to_point);
  EXPECT_THAT(format_rows(table),
              ElementsAre("internal send eager 1099511627776-2199023255551 x7"));
}

TEST(SelectionRecording, CountsAllThreadsOnceStarted) {
  record_algorithm("bcast", "tree", 8);
  start_selection_recording();
  {
    std::vector<std::jthread> threads;
    for (int index = 0; index < 4; ++index) {
      threads.emplace_back([] {
        for (Bytes size = 1; size <= 1000; ++size) record_protocol("eager", size, false);
      });
    }
    get_recorded_selections();  // concurrently with the recording threads
  }
  EXPECT_THAT(format_rows(get_recorded_selections()), ElementsAre("send eager 1-1000 x4000"));
}

}  // namespace
}  // namespace dunlin::tool
