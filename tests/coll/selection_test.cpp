// The rule table and DUNLIN_COLL_ALGORITHM, in the simulation.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <numeric>
#include <set>

#include "base/path_decisions.hpp"
#include "base/selection_observer.hpp"
#include "coll/agree.hpp"
#include "coll/selection/rule_table.hpp"
#include "coll/simulated_programs.hpp"
#include "os/cma.hpp"

namespace dunlin::test {
namespace {

using coll::Algorithm;
using coll::Kind;
using coll::Scope;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

std::set<std::string> selections;  // "collective:algorithm"

class Selection : public testing::Test {
 protected:
  void SetUp() override {
    selections.clear();
    selection_observer = [](SelectionKind /*kind*/, std::string_view collective,
                            std::string_view algorithm, Bytes /*size*/) noexcept {
      selections.insert(format_text("{}:{}", collective, algorithm));
    };
  }
  void TearDown() override { selection_observer = nullptr; }
};

struct TableEntry {
  Kind kind;
  const Algorithm* algorithm;

  bool operator==(const TableEntry&) const = default;
  std::string get_setting() const {
    return format_text("{}:{}", coll::get_collective_name(kind), algorithm->name);
  }
};

std::vector<TableEntry> list_table_entries() {
  std::vector<TableEntry> entries;
  for (std::size_t index = 0; index < coll::kind_count; ++index) {
    const auto kind = static_cast<Kind>(index);
    for (const coll::Rule& rule : coll::get_rules(kind)) {
      const TableEntry entry{kind, rule.algorithm};
      if (!std::ranges::contains(entries, entry)) entries.push_back(entry);
    }
  }
  return entries;
}

Cluster make_cluster(int rank_count, int node_count = 1, const char* hierarchy = "flat") {
  return {get_two_socket_machine(), rank_count, node_count, false, hierarchy};
}

Cluster make_oversubscribed_cluster(int rank_count) {
  Cluster cluster = make_cluster(rank_count);
  cluster.is_oversubscribed = true;
  return cluster;
}

// Clusters that have the scope of `entry`, including ones that would never select it by default.
std::vector<Cluster> make_clusters(const TableEntry& entry) {
  std::vector<Cluster> clusters;
  if (entry.algorithm->scope == Scope::hierarchical) {
    clusters = {make_cluster(3, 2), make_cluster(11, 3, "auto")};
  } else {
    clusters = {make_cluster(2), make_oversubscribed_cluster(3), make_cluster(9, 1, "auto")};
    clusters.front().prefers_cma = true;
  }
  if (entry.algorithm->scope == Scope::p2p) {
    clusters.push_back(make_cluster(1));
    clusters.push_back(make_cluster(6, 3));
    clusters.back().has_synchronous_sends = true;
    clusters.push_back(make_cluster(19, 19));
  }
  if (entry.algorithm->name.starts_with("two_level") || entry.algorithm->name == "multi_leader") {
    // Uneven nodes, in both placements, with more nodes than ranks on each and with fewer.
    for (const auto& [rank_count, node_count] : {std::pair{7, 5}, {11, 2}, {14, 4}, {21, 11}}) {
      for (const bool is_round_robin : {false, true}) {
        clusters.push_back(make_cluster(rank_count, node_count));
        clusters.back().is_round_robin = is_round_robin;
        clusters.back().has_synchronous_sends = rank_count < 14;
        clusters.back().nics_per_node = 3;
      }
    }
  }
  for (Cluster& cluster : clusters) cluster.forced_algorithms = entry.get_setting();
  return clusters;
}

void run_sizes(const Cluster& cluster, Kind kind, std::uint64_t seed) {
  Simulation simulation(cluster, seed);
  std::deque<CollectiveTestCase> test_cases;
  for (const Count word_count :
       {1, 0, 2, 7, 79, 300, 1'100, 2'100, has_block_per_rank(kind) ? 9'001 : 70'001}) {
    test_cases.emplace_back(simulation, kind, cluster.ranks, word_count, seed % cluster.ranks,
                            seed);
    ++seed;
  }
  EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
              Each(""));
}

TEST_F(Selection, EveryIntracommAlgorithmMatchesTheReferenceWhenForced) {
  std::uint64_t seed = 0;
  for (const TableEntry& entry : list_table_entries()) {
    if (entry.algorithm->scope == Scope::intercomm || entry.kind == Kind::neighbor) continue;
    selections.clear();
    for (const Cluster& cluster : make_clusters(entry)) {
      SCOPED_TRACE(format_text("{} on {} ranks", entry.get_setting(), cluster.ranks));
      run_sizes(cluster, entry.kind, seed += 100);
    }
    EXPECT_THAT(selections, Contains(entry.get_setting()));
  }
}

Buffer make_int_buffer(int* data, Count count = 1) {
  return {reinterpret_cast<std::byte*>(data), count, &Datatype::get_named(TypeId::c_int)};
}

// Processes 0 and 1 are one group, and processes 2 and 3 the other. Process 1 is the root.
Task run_intercomm_collective(coll::Team& team, Kind kind) {
  using Ints = std::array<int, 2>;
  const int self = to_index(team.get_members()[team.get_rank()]);
  const int first_remote = self < 2 ? 2 : 0;
  const Rank root = self == 1 ? root_self : self == 0 ? proc_null : 1;
  Ints input{10 * self, 10 * self + 1};
  Ints output{-1, -1};
  Ints expected = output;
  const Buffer send_block = make_int_buffer(input.data());
  const Buffer receive_block = make_int_buffer(output.data());
  const Op& sum = Op::get_named(OpId::sum);
  const int remote_sum = 20 * first_remote + 10;
  const Ints gathered{10 * first_remote, 10 * first_remote + 10};
  Task task;
  switch (kind) {
    case Kind::bcast:
      if (self == 1) output[0] = 7;
      if (self > 0) expected[0] = 7;
      task = coll::bcast(team, receive_block, root);
      break;
    case Kind::gather:
    case Kind::gatherv:
      if (self == 1) expected = gathered;
      task = kind == Kind::gather ? coll::gather(team, send_block, receive_block, root)
                                  : coll::gatherv(team, send_block, receive_block, root);
      break;
    case Kind::scatter:
    case Kind::scatterv:
      if (self >= 2) expected[0] = 10 + team.get_rank();
      task = kind == Kind::scatter ? coll::scatter(team, send_block, receive_block, root)
                                   : coll::scatterv(team, send_block, receive_block, root);
      break;
    case Kind::allgather:
    case Kind::allgatherv:
      expected = gathered;
      task = kind == Kind::allgather ? coll::allgather(team, send_block, receive_block)
                                     : coll::allgatherv(team, send_block, receive_block);
      break;
    case Kind::alltoall:
    case Kind::alltoallv:
      expected = {gathered[0] + team.get_rank(), gathered[1] + team.get_rank()};
      task = kind == Kind::alltoall ? coll::alltoall(team, send_block, receive_block)
                                    : coll::alltoallv(team, send_block, receive_block);
      break;
    case Kind::reduce:
      if (self == 1) expected[0] = remote_sum;
      task = coll::reduce(team, send_block, receive_block, sum, root);
      break;
    case Kind::allreduce:
      expected[0] = remote_sum;
      task = coll::allreduce(team, send_block, receive_block, sum);
      break;
    case Kind::reduce_scatter:
      expected[0] = remote_sum + 2 * team.get_rank();
      task = coll::reduce_scatter(team, make_int_buffer(input.data(), 2), receive_block, sum);
      break;
    default:
      task = coll::barrier(team);
  }
  co_await task;
  EXPECT_EQ(output, expected) << "process " << self;
}

TEST_F(Selection, EveryIntercommAlgorithmGivesTheExpectedResultWhenForced) {
  for (const TableEntry& entry : list_table_entries()) {
    if (entry.algorithm->scope != Scope::intercomm) continue;
    SCOPED_TRACE(entry.get_setting());
    Cluster cluster = make_cluster(4);
    cluster.forced_algorithms = entry.get_setting();
    Simulation simulation(cluster, 1);
    const auto program = [&](coll::Team& team) -> Task {
      // Enough calls to include a flow-control barrier.
      for (int call = 0; call < 130; ++call) co_await run_intercomm_collective(team, entry.kind);
    };
    EXPECT_THAT(simulation.run(program, {0, 1}, {2, 3}), Each(""));
    EXPECT_THAT(selections, Contains(entry.get_setting()));
  }
}

TEST_F(Selection, EveryNeighborAlgorithmExchangesOnARingWhenForced) {
  for (const TableEntry& entry : list_table_entries()) {
    if (entry.kind != Kind::neighbor) continue;
    Cluster cluster = make_cluster(3);
    cluster.forced_algorithms = entry.get_setting();
    const auto program = [](coll::Team& team) -> Task {
      const std::array<Rank, 2> neighbors{(team.get_rank() + 2) % 3, (team.get_rank() + 1) % 3};
      std::array input{10 * team.get_rank(), 10 * team.get_rank() + 1};
      std::array output{-1, -1};
      co_await coll::exchange_with_neighbors(team, {neighbors, neighbors, true},
                                             make_int_buffer(input.data()),
                                             make_int_buffer(output.data()));
      EXPECT_THAT(output, ElementsAre(10 * neighbors[0] + 1, 10 * neighbors[1]));
    };
    EXPECT_THAT(Simulation(cluster, 1).run(program), Each(""));
    EXPECT_THAT(selections, Contains(entry.get_setting()));
  }
}

TEST_F(Selection, ForcedReductionsHaveTheSameBitsWithoutAShmContext) {
  for (const TableEntry& entry : list_table_entries()) {
    const bool is_reduction = entry.kind >= Kind::reduce && entry.kind <= Kind::reduce_scatter;
    const Scope scope = entry.algorithm->scope;
    if (!is_reduction || scope == Scope::p2p || scope == Scope::intercomm) continue;
    for (Cluster cluster : make_clusters(entry)) {
      for (const Count count : {33, 9'001}) {
        cluster.fails_context_allocation = false;
        const auto expected = reduce_doubles(cluster, count);
        cluster.fails_context_allocation = true;
        EXPECT_TRUE(reduce_doubles(cluster, count) == expected)
            << entry.get_setting() << ": " << cluster.ranks << " ranks, " << count << " elements";
      }
    }
  }
}

// Leaves in `selections` those of one call, after the setup.
void run_after_setup(const Cluster& cluster, Kind kind, Bytes size) {
  Simulation simulation(cluster, 1);
  // This seed gives a commutative operation, and separate input and output buffers.
  CollectiveTestCase test_case(simulation, kind, cluster.ranks, size / 8, 0, 2);
  selections.clear();
  const auto program = [&](coll::Team& team) -> Task {
    co_await warm_up(team);
    co_await test_case.begin(team);
  };
  EXPECT_THAT(simulation.run(program), Each(""));
}

// Emulators and some containers deny it.
bool is_cma_available() {
  std::array<int, 2> words{};
  iovec local{words.data(), sizeof(int)};
  iovec remote{&words[1], sizeof(int)};
  return os::copy_with_cma(os::Direction::read, getpid(), {&local, 1}, {&remote, 1});
}

TEST_F(Selection, DefaultsFollowTheRuleTable) {
  struct Case {
    Cluster cluster;
    Kind kind;
    Bytes size;
    const char* expected;
  };
  const Cluster pair = make_cluster(2);
  Cluster cma_pair = pair;
  cma_pair.prefers_cma = true;
  const Cluster flat_node = make_cluster(4);
  const Cluster deep_node = make_cluster(16, 1, "auto");
  const Cluster oversubscribed = make_oversubscribed_cluster(4);
  const Cluster network = make_cluster(9, 9);
  const Cluster shared_nodes = make_cluster(16, 4);
  for (const auto& [cluster, kind, size, expected] : std::vector<Case>{
           {make_cluster(1), Kind::allreduce, 8, "allreduce:local_copy"},
           {pair, Kind::allreduce, 64_KiB, "allreduce:flat"},
           {pair, Kind::bcast, 32_KiB - 8, "bcast:flat"},
           {pair, Kind::bcast, 32_KiB, "bcast:pair_message"},
           {pair, Kind::gather, 64_KiB, "gather:flat"},
           {cma_pair, Kind::gather, 64_KiB, "gather:pair_message"},
           {cma_pair, Kind::allgather, 64_KiB, "allgather:ring"},
           {flat_node, Kind::allreduce, 8, "allreduce:flat"},
           {flat_node, Kind::allreduce, 2_KiB, "allreduce:flat"},
           {flat_node, Kind::allreduce, 2_KiB + 8, "allreduce:tree"},
           {flat_node, Kind::scan, 8_KiB, "scan:flat"},
           {flat_node, Kind::scan, 8_KiB + 8, "scan:chain"},
           {flat_node, Kind::alltoallv, 64, "alltoallv:scattered"},
           {deep_node, Kind::bcast, 8, "bcast:tree"},
           {oversubscribed, Kind::allreduce, 8_KiB, "allreduce:flat"},
           {oversubscribed, Kind::allreduce, 64_KiB - 8, "allreduce:shared_result"},
           {oversubscribed, Kind::allreduce, 64_KiB, "allreduce:ring"},
           {oversubscribed, Kind::reduce, 64_KiB - 8, "reduce:flat"},
           {make_oversubscribed_cluster(16), Kind::allreduce, 64_KiB + 8, "allreduce:tree"},
           {oversubscribed, Kind::alltoallv, 64, "alltoallv:packed"},
           {oversubscribed, Kind::scatter, 256_KiB, "scatter:packed"},
           {network, Kind::allreduce, 16_KiB, "allreduce:recursive_doubling"},
           {network, Kind::allreduce, 16_KiB + 8, "allreduce:bruck"},
           {make_cluster(8, 8), Kind::allreduce, 16_KiB + 8, "allreduce:rabenseifner"},
           {network, Kind::allreduce, 512, "allreduce:knomial"},
           {network, Kind::bcast, 512, "bcast:knomial"},
           {network, Kind::bcast, 32_KiB - 8, "bcast:binomial"},
           {network, Kind::bcast, 32_KiB, "bcast:double_tree"},
           {network, Kind::reduce, 32_KiB, "reduce:double_tree"},
           {network, Kind::reduce_scatter, 8_KiB, "reduce_scatter:bruck"},
           {shared_nodes, Kind::gather, 8_KiB, "gather:two_level"},
           {shared_nodes, Kind::gather, 8_KiB + 8, "gather:linear"},
           {shared_nodes, Kind::scatterv, 64, "scatterv:two_level"},
           {shared_nodes, Kind::alltoallv, 64, "alltoallv:two_level"},
           {network, Kind::gather, 1_KiB, "gather:binomial"},
           {network, Kind::gather, 1_KiB + 8, "gather:linear"},
           {network, Kind::allgather, 8_KiB, "allgather:bruck"},
           {network, Kind::allgather, 8_KiB + 8, "allgather:ring"},
           {shared_nodes, Kind::allgather, 8_KiB, "allgather:two_level"},
           {shared_nodes, Kind::allgather, 8_KiB + 8, "allgather:multi_leader"},
           {shared_nodes, Kind::alltoall, 256, "alltoall:two_level"},
           {shared_nodes, Kind::scan, 8, "scan:linear"},
           {make_cluster(10, 5), Kind::scan, 8, "scan:two_level"},
           {shared_nodes, Kind::reduce_scatter, 8, "reduce_scatter:two_level_allreduce"},
           {shared_nodes, Kind::reduce_scatter, 8_KiB, "reduce_scatter:two_level_bruck"},
           {shared_nodes, Kind::reduce_scatter, 64_KiB, "reduce_scatter:two_level"},
           {network, Kind::alltoall, 256, "alltoall:bruck"},
           {network, Kind::alltoall, 264, "alltoall:scattered"},
       }) {
    if (cluster.prefers_cma && !is_cma_available()) continue;
    run_after_setup(cluster, kind, size);
    EXPECT_THAT(selections, Contains(expected)) << cluster.ranks << " ranks, " << size << " bytes";
  }
}

TEST_F(Selection, EachLevelSelectsFromTheTable) {
  Cluster cluster = make_cluster(8, 4);
  cluster.forced_algorithms = "reduce:ring,bcast:binomial";
  run_after_setup(cluster, Kind::allreduce, 32_KiB);
  EXPECT_THAT(selections, IsSupersetOf({"allreduce:two_level", "reduce (node level):ring",
                                        "allreduce (leader level):rabenseifner",
                                        "bcast (node level):binomial"}));
  // One node has a single rank.
  cluster.ranks = 7;
  for (const char* forced :
       {"reduce:ring,bcast:tree", "reduce:tree,bcast:pair_message", "reduce:binomial"}) {
    cluster.forced_algorithms = forced;
    run_sizes(cluster, Kind::allreduce, 1);
  }
}

TEST_F(Selection, AnInapplicableAlgorithmFallsBackAndIsReported) {
  Cluster cluster = make_cluster(3);
  cluster.forced_algorithms = "allreduce:rabenseifner";
  run_after_setup(cluster, Kind::allreduce, 16);
  EXPECT_THAT(selections, Contains("allreduce:flat"));
  EXPECT_THAT(
      get_path_decisions(),
      Contains(AllOf(Field(&PathDecision::subject, "DUNLIN_COLL_ALGORITHM=allreduce:rabenseifner"),
                     Field(&PathDecision::path, "fallback to flat"),
                     Field(&PathDecision::reason, HasSubstr("at least four ranks")))));
}

// The ranks of all messages between nodes in one call, after the setup.
std::set<std::pair<int, int>> find_connections(const Cluster& cluster,
                                               const std::function<Task(coll::Team&)>& call) {
  Simulation simulation(cluster, 1);
  int ready_count = 0;
  const auto program = [&](coll::Team& team) -> Task {
    co_await warm_up(team);
    if (++ready_count == cluster.ranks) {
      simulation.connections.clear();
      simulation.wake_all_ranks();
    }
    co_await ConditionAwaiter{[&] { return ready_count == cluster.ranks; }};
    co_await call(team);
  };
  EXPECT_THAT(simulation.run(program), Each(""));
  return simulation.connections;
}

TEST(Leaders, OfLargeDataUseEachNicOnce) {
  std::vector<int> data(1_MiB);
  const auto run_bcast = [&](coll::Team& team) {
    return coll::bcast(team, make_int_buffer(data.data(), std::ssize(data)), 1);
  };
  Cluster cluster = make_cluster(12, 2);
  EXPECT_THAT(find_connections(cluster, run_bcast), ElementsAre(Pair(1, 6)));
  cluster.nics_per_node = 3;
  EXPECT_THAT(find_connections(cluster, run_bcast),
              ElementsAre(Pair(0, 6), Pair(2, 8), Pair(4, 10)));
}

TEST(Leaders, OfASparseAlltoallvConnectOnlyNodesThatExchangeData) {
  const auto send_to_next_rank = [](coll::Team& team) -> Task {
    const Rank previous = (team.get_rank() + team.size() - 1) % team.size();
    std::array values{team.get_rank(), -1};
    PooledVector<Buffer> send_blocks(team.size());
    PooledVector<Buffer> receive_blocks(team.size());
    send_blocks[(team.get_rank() + 1) % team.size()] = make_int_buffer(values.data());
    receive_blocks[previous] = make_int_buffer(&values[1]);
    co_await coll::alltoallv(team, send_blocks, receive_blocks);
    EXPECT_EQ(values[1], previous);
  };
  EXPECT_THAT(find_connections(make_cluster(12, 4), send_to_next_rank),
              ElementsAre(Pair(0, 3), Pair(3, 6), Pair(6, 9), Pair(9, 0)));
}

// A block may be shorter than its receiver expects, even if only the longer would be sent directly.
TEST(VectorCollectives, AcceptShortBlocksAndRejectLongOnesAcrossNodes) {
  for (const Kind kind : {Kind::gatherv, Kind::scatterv, Kind::alltoallv}) {
    for (const auto& [sent_count, expected_count] :
         {std::pair{1, 2}, {1, 5'000}, {4'000, 5'000}, {2, 1}, {5'000, 1}, {5'000, 4'000}}) {
      const auto program = [&](coll::Team& team) -> Task {
        const bool is_root = team.get_rank() == 0;
        std::vector<int> input(5'000, 7);
        std::vector<int> output(5'000);
        PooledVector<Buffer> send_blocks(team.size());
        PooledVector<Buffer> receive_blocks(team.size());
        // One block, from rank 5 to rank 0, or the reverse in a scatter.
        const Rank peer = is_root ? 5 : 0;
        const bool is_receiver = team.get_rank() == (kind == Kind::scatterv ? 5 : 0);
        if (is_receiver) {
          receive_blocks[peer] = make_int_buffer(output.data(), expected_count);
        } else if (is_root || team.get_rank() == 5) {
          send_blocks[peer] = make_int_buffer(input.data(), sent_count);
        }
        Task task = kind == Kind::gatherv ? coll::gatherv(team, send_blocks[0], receive_blocks, 0)
                    : kind == Kind::scatterv
                        ? coll::scatterv(team, send_blocks, receive_blocks[0], 0)
                        : coll::alltoallv(team, send_blocks, receive_blocks);
        co_await task;
        EXPECT_EQ(std::ranges::count(output, 7), is_receiver ? sent_count : 0);
      };
      const std::vector<std::string> errors = Simulation(make_cluster(6, 3), 1).run(program);
      if (sent_count <= expected_count) {
        EXPECT_THAT(errors, Each(""));
      } else {
        EXPECT_THAT(errors, Contains(HasSubstr("sent more than")));
      }
    }
  }
}

std::string get_parse_error(std::string_view text) {
  try {
    coll::ForcedAlgorithms::parse(text);
  } catch (const Error& error) {
    return error.message;
  }
  return "";
}

TEST(ForcedAlgorithms, AnInvalidSettingListsTheValidNames) {
  EXPECT_EQ(get_parse_error(""), "");
  EXPECT_THAT(
      get_parse_error("allreduce:rink"),
      AllOf(HasSubstr("\"rink\" for allreduce"), HasSubstr("flat, ring, shared_result, tree")));
  EXPECT_THAT(get_parse_error("bcast:flat,finalize:flat"),
              AllOf(HasSubstr("\"finalize\""), HasSubstr("barrier, bcast, gather")));
  EXPECT_THAT(get_parse_error("ring"), HasSubstr("expected collective:algorithm"));
  EXPECT_THAT(get_parse_error("scan:flat,"), HasSubstr("invalid entry \"\""));
  EXPECT_THAT(get_parse_error("scan:flat,scan:chain"), HasSubstr("scan has two entries"));
}

TEST(ForcedAlgorithms, NamesAreUniqueWithinACollective) {
  std::set<std::string> settings;
  for (const TableEntry& entry : list_table_entries()) {
    EXPECT_TRUE(settings.insert(entry.get_setting()).second) << entry.get_setting();
  }
}

TEST(Teams, BranchesShareTheHierarchyButNotTheContext) {
  const auto program = [](coll::Team& team) -> Task {
    coll::Team branch = team.create_branch();
    co_await warm_up(branch);
    co_await warm_up(team);
    EXPECT_EQ(&branch.get_hierarchy(), &team.get_hierarchy());
    EXPECT_NE(branch.get_shm_state(), team.get_shm_state());
  };
  EXPECT_THAT(Simulation(make_cluster(5, 2), 1).run(program), Each(""));
}

TEST(Teams, AgreeComputesTheBitwiseOr) {
  const auto program = [](coll::Team& team) -> Task {
    std::array<std::uint64_t, 2> flags{1U << team.get_rank(), 0};
    co_await coll::agree(team, flags);
    EXPECT_THAT(flags, ElementsAre(0b11111, 0));
  };
  EXPECT_THAT(Simulation(make_cluster(5, 2), 1).run(program), Each(""));
}

}  // namespace
}  // namespace dunlin::test
