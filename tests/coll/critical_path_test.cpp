// Checks the rule table against the critical paths of all algorithms, on nodes too large to time.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <print>

#include "base/selection_observer.hpp"
#include "coll/selection/rule_table.hpp"
#include "coll/simulated_programs.hpp"
#include "coll/tuning.hpp"

namespace dunlin::test {
namespace {

using coll::Kind;

std::string last_algorithm;

struct Measurement {
  std::string algorithm;
  double transfer_count;
};

// All ranks start together, once the team's context exists.
Measurement measure_call(Cluster cluster, Kind kind, Bytes size, std::string_view algorithm) {
  if (!algorithm.empty())
    cluster.forced_algorithms = format_text("{}:{}", get_collective_name(kind), algorithm);
  Simulation simulation(cluster, 1);
  // This seed gives a commutative operation, and separate input and output buffers.
  CollectiveTestCase test_case(simulation, kind, cluster.ranks, size / 8, 0, 2);
  int ready_count = 0;
  const auto program = [&](coll::Team& team) -> Task {
    const std::uint64_t min_call_count = coll::tuning::setup_call_number;
    while (team.get_call_count() < min_call_count) co_await coll::barrier(team);
    if (++ready_count == cluster.ranks) {
      simulation.critical_path.emplace(cluster.ranks);
      simulation.wake_all_ranks();
    }
    co_await ConditionAwaiter{[&] { return ready_count == cluster.ranks; }};
    co_await test_case.begin(team);
  };
  EXPECT_THAT(simulation.run(program), testing::Each(""));
  return {last_algorithm, simulation.critical_path->get_length()};
}

class CriticalPaths : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    selection_observer = [](SelectionKind, std::string_view, std::string_view algorithm,
                            Bytes) noexcept { last_algorithm = algorithm; };
  }
  void TearDown() override { selection_observer = nullptr; }
};

// Prints the counts.
TEST_P(CriticalPaths, OfTheSelectedAlgorithmsAreNearTheShortest) {
  constexpr double tolerance = 1.5;
  const topo::Machine machine = topo::load_synthetic_machine(GetParam());
  const Cluster cluster{machine,
                        static_cast<int>(machine.get_objects(topo::ObjectType::thread).size())};
  for (const Kind kind :
       {Kind::barrier, Kind::bcast, Kind::reduce, Kind::allreduce, Kind::scan, Kind::gather,
        Kind::scatter, Kind::allgather, Kind::alltoall, Kind::reduce_scatter}) {
    for (const Bytes size : {Bytes{8}, has_block_per_rank(kind) ? 256 : 2_KiB, 64_KiB}) {
      if (size > (kind == Kind::barrier ? 8 : has_block_per_rank(kind) ? 256 : 64_KiB)) continue;
      const Measurement selected = measure_call(cluster, kind, size, "");
      std::string row =
          format_text("{} ranks, {} of {} B: {} {:.0f} (selected)", cluster.ranks,
                      get_collective_name(kind), size, selected.algorithm, selected.transfer_count);
      double shortest = selected.transfer_count;
      std::set<std::string_view> names{selected.algorithm};
      for (const coll::Rule& rule : coll::get_rules(kind)) {
        const coll::Algorithm& algorithm = *rule.algorithm;
        if (algorithm.scope > coll::Scope::shared_memory || !names.insert(algorithm.name).second)
          continue;
        const Measurement forced = measure_call(cluster, kind, size, algorithm.name);
        if (forced.algorithm != algorithm.name) continue;
        row += format_text(", {} {:.0f}", forced.algorithm, forced.transfer_count);
        shortest = std::min(shortest, forced.transfer_count);
      }
      std::println("{}", row);
      EXPECT_LE(selected.transfer_count, tolerance * shortest) << row;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Nodes, CriticalPaths,
                         testing::Values("pack:1 core:16 pu:1", "pack:1 core:64 pu:1",
                                         "pack:2 l3:4 core:8 pu:1",
                                         "pack:2 numa:4 l3:4 core:8 pu:1"));

}  // namespace
}  // namespace dunlin::test
