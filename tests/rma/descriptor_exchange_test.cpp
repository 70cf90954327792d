// The exchange of window descriptors, in the simulation of collectives.
#include <gmock/gmock.h>

#include <deque>

#include "coll/simulation.hpp"
#include "os/shared_file.hpp"
#include "rma/window/descriptor_table.hpp"

namespace dunlin::rma {
namespace {

constexpr int node_count = 3;
constexpr int rank_count = 24;

// The ranks are assigned to the nodes cyclically, so rank `i` owns the table of node `i`.
struct SimulatedNode {
  os::Fd file = os::make_shared_file("test");
  shm::SharedSegment segment{file.get(), 1};
  shm::Heap heap{segment};
  std::vector<Rank> ranks;
};

TEST(DescriptorExchange, EveryRankSeesAllDescriptorsForAnyBatchSize) {
  for (const int batch_size : {1, 7, 12, rank_count, 100}) {
    SCOPED_TRACE(batch_size);
    std::deque<SimulatedNode> nodes(node_count);
    for (Rank rank = 0; rank < rank_count; ++rank) nodes[rank % node_count].ranks.push_back(rank);
    std::deque<DescriptorTable> tables;
    for (Rank rank = 0; rank < rank_count; ++rank) {
      SimulatedNode& node = nodes[rank % node_count];
      tables.emplace_back(rank_count, node.ranks, node.ranks[0], node.segment);
    }
    test::Simulation simulation({.machine = topo::load_synthetic_machine("pack:2 core:4 pu:1"),
                                 .ranks = rank_count,
                                 .nodes = node_count,
                                 .is_round_robin = true},
                                batch_size);
    const auto run_exchange = [&](coll::Team& team) {
      const Rank rank = team.get_rank();
      const WindowDescriptor descriptor{.disp_unit = 2 * rank, .is_out_of_memory = rank % 10 == 9};
      return exchange_records(
          team, tables[rank].make_record(rank, descriptor, nodes[rank % node_count].heap),
          batch_size, tables[rank]);
    };
    ASSERT_THAT(simulation.run(run_exchange), testing::Each(""));
    for (const DescriptorTable& table : tables) {
      EXPECT_EQ(table.get_out_of_memory_rank(), 9);
      for (Rank rank = 0; rank < rank_count; ++rank) ASSERT_EQ(table.get(rank).disp_unit, 2 * rank);
    }
  }
}

}  // namespace
}  // namespace dunlin::rma
