#include "coll/simulation.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <map>
#include <numeric>
#include <ranges>

#include "base/counters.hpp"
#include "base/settings.hpp"
#include "coll/simulated_programs.hpp"
#include "topo/hierarchy.hpp"

namespace dunlin::test {
namespace {

using coll::Kind;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using topo::ObjectType;

// The machines of $COLL_TOPOLOGIES, a list of hwloc XML files, or synthetic ones if it is unset.
std::vector<std::pair<std::string, topo::Machine>> load_large_machines() {
  std::vector<std::pair<std::string, topo::Machine>> machines;
  std::istringstream files(std::getenv("COLL_TOPOLOGIES") ? std::getenv("COLL_TOPOLOGIES") : "");
  for (std::string file; files >> file;) machines.emplace_back(file, topo::load_xml_machine(file));
  if (!machines.empty()) return machines;
  for (const char* text : {"pack:2 numa:1 l3:1 core:32 pu:1", "pack:2 numa:4 l3:2 core:8 pu:1",
                           "pack:4 numa:4 l3:4 core:8 pu:1"}) {
    machines.emplace_back(text, topo::load_synthetic_machine(text));
  }
  return machines;
}

int count_hardware_threads(const topo::Machine& machine) {
  return std::ssize(machine.get_objects(ObjectType::thread));
}

// Random collectives in which no rank holds much more than `max_word_count` words.
void run_random_collectives(Simulation& simulation, const std::vector<int>& ranks, int calls,
                            Count max_word_count, std::mt19937_64& random) {
  const int size = static_cast<int>(ranks.size());
  std::deque<CollectiveTestCase> test_cases;
  for (int i = 0; i < calls; ++i) {
    constexpr std::array frequent_kinds = {Kind::bcast, Kind::reduce, Kind::allreduce};
    const Kind kind =
        random() % 3 == 0
            ? frequent_kinds[random() % 3]
            : static_cast<Kind>(1 + random() % static_cast<int>(Kind::reduce_scatter));
    const Count max_count =
        std::max<Count>(2, has_block_per_rank(kind) ? max_word_count / size : max_word_count);
    const auto count =
        static_cast<Count>(random() % (max_count + 1) >> random() % 3 * (random() % 10));
    test_cases.emplace_back(simulation, kind, size, count, random() % size, random());
  }
  EXPECT_THAT(
      simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }, ranks),
      Each(""));
}

std::vector<int> make_rank_list(int count) {
  std::vector<int> ranks(count);
  std::ranges::iota(ranks, 0);
  return ranks;
}

// $COLL_SEEDS overrides `seeds`.
void run_small_clusters(int first_seed, int seeds, int max_node_count) {
  if (const char* seed_count_text = std::getenv("COLL_SEEDS")) seeds = std::stoi(seed_count_text);
  for (int seed = first_seed; seed < first_seed + seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const int size = 1 + static_cast<int>(random() % (seed % 2 == 0 ? 5 : 20));
    const auto flip_biased_coin = [&] { return random() % 3 == 0; };
    Simulation simulation(
        {get_two_socket_machine(), size, 1 + static_cast<int>(random() % max_node_count),
         flip_biased_coin(), flip_biased_coin() ? "flat" : "auto", flip_biased_coin(),
         flip_biased_coin(), seed % 3 == 1, seed % 5 == 2},
        seed);
    std::vector<int> ranks = make_rank_list(size);
    if (flip_biased_coin()) std::shuffle(ranks.begin(), ranks.end(), random);
    run_random_collectives(simulation, ranks, 40, size <= 5 ? 200'000 : 40'000, random);
  }
}

TEST(Simulated, OneNodeMatchesTheReference) { run_small_clusters(0, 30, 1); }
TEST(Simulated, SeveralNodesMatchTheReference) { run_small_clusters(100'000, 20, 5); }

TEST(Simulated, LargeMachinesAndTheirSubsetsMatchTheReference) {
  std::mt19937_64 random(1);
  for (const auto& [name, machine] : load_large_machines()) {
    SCOPED_TRACE(name);
    const int size = std::clamp(count_hardware_threads(machine), 64, 512);
    Simulation simulation({machine, size, 1, size == 128}, size);
    std::vector<int> ranks = make_rank_list(size);
    run_random_collectives(simulation, ranks, size < 256 ? 24 : 8, 1'500'000 / size, random);
    std::shuffle(ranks.begin(), ranks.end(), random);
    ranks.resize(size / 3 + 2);
    run_random_collectives(simulation, ranks, 24, 1'500'000 / size, random);
  }
}

TEST(Simulated, EveryRootWorks) {
  for (const int nodes : {1, 3}) {
    Simulation simulation({get_two_socket_machine(), 67, nodes, true}, nodes);
    std::deque<CollectiveTestCase> test_cases;
    for (Rank root = 0; root < 67; ++root) {
      for (const Kind kind : {Kind::bcast, Kind::reduce}) {
        test_cases.emplace_back(simulation, kind, 67, root % 2 == 0 ? 3 : 1001, root,
                                test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

TEST(Simulated, LargeReductionsAndScansWorkWhenOversubscribed) {
  for (const int size : {3, 6}) {
    Simulation simulation({get_two_socket_machine(), size, 1, false, "flat", true}, size);
    std::deque<CollectiveTestCase> test_cases;
    for (const Count words : {size * 8192, size * 8192 + 17, size * 66'000 + 1}) {
      for (const Kind kind : {Kind::allreduce, Kind::reduce, Kind::scan, Kind::exscan}) {
        test_cases.emplace_back(simulation, kind, size, words, test_cases.size() % size,
                                test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

// The sizes lie on both sides of the algorithms' thresholds.
TEST(Simulated, ScansReduceScattersAndAlltoallsWorkAcrossNodes) {
  for (const int size : {3, 4, 5, 8, 11}) {
    Simulation simulation({get_two_socket_machine(), size, size}, size);
    std::deque<CollectiveTestCase> test_cases;
    for (const Count words : {0, 5, 5'000, 70'001}) {
      for (const Kind kind : {Kind::scan, Kind::exscan, Kind::reduce_scatter, Kind::alltoall}) {
        test_cases.emplace_back(simulation, kind, size, words, 0, test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

// Blocks are smaller than a staging buffer, larger than one, and in total larger than all of them.
TEST(Simulated, LargeBlocksWorkWhenOversubscribed) {
  for (const auto& [size, prefers_cma] : {std::pair{3, false}, {4, true}, {17, false}}) {
    Simulation simulation({get_two_socket_machine(), size, 1, false, "flat", true, prefers_cma},
                          size);
    std::deque<CollectiveTestCase> test_cases;
    for (const Count words : {700, 8200, size < 5 ? 180'001 : 16'001}) {
      for (const Kind kind : {Kind::scatter, Kind::gather, Kind::alltoall, Kind::alltoallv,
                              Kind::alltoallv, Kind::reduce_scatter, Kind::reduce_scatter}) {
        test_cases.emplace_back(simulation, kind, size, words, test_cases.size() % size,
                                test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

// Ranks with noncontiguous datatypes take the general path while others take the small-message
// path.
TEST(Simulated, SmallMessagesOfEverySizeMatchTheReference) {
  for (const int size : {2, 5}) {
    Simulation simulation({get_two_socket_machine(), size, 1, false, "flat"}, size);
    std::deque<CollectiveTestCase> test_cases;
    std::vector<Count> word_counts(std::from_range, std::views::iota(0, 82));
    word_counts.append_range(std::array{204, 205, 511, 512, 513, 1024, 1025, 2047, 2048, 2049});
    for (const Count words : word_counts) {
      for (const Kind kind :
           {Kind::bcast, Kind::gather, Kind::scatter, Kind::allgather, Kind::alltoall, Kind::reduce,
            Kind::allreduce, Kind::scan, Kind::exscan}) {
        test_cases.emplace_back(simulation, kind, size, words, words % size, test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

// The writers never read, so they run ahead until they have no staging memory left.
TEST(Simulated, SmallMessagesWaitForStagingMemory) {
  for (const int size : {2, 3}) {
    Simulation simulation({get_two_socket_machine(), size, 1, false, "flat"}, size);
    std::deque<CollectiveTestCase> test_cases;
    for (const Kind kind : {Kind::allreduce, Kind::bcast, Kind::gather, Kind::reduce}) {
      for (int index = 0; index < 100; ++index) {
        test_cases.emplace_back(simulation, kind, size, 2048 - index, 0, test_cases.size());
      }
    }
    EXPECT_THAT(simulation.run([&](coll::Team& team) { return run_test_cases(team, test_cases); }),
                Each(""));
  }
}

TEST(Simulated, NoRankLeavesABarrierBeforeAllHaveEntered) {
  for (const auto& [size, nodes] : {std::pair{2, 1}, {7, 1}, {70, 1}, {70, 4}}) {
    Simulation simulation({get_two_socket_machine(), size, nodes}, size);
    std::vector<int> arrived(150);
    const auto program = [&](coll::Team& team) -> Task {
      for (int& count : arrived) {
        ++count;
        co_await coll::barrier(team);
        if (count != team.size()) fail(ErrorClass::other, "only {} ranks had entered", count);
      }
    };
    EXPECT_THAT(simulation.run(program), Each(""));
  }
}

TEST(Simulated, FlowControlBoundsTheLeadOfTheRoot) {
  for (const int nodes : {1, 2, 4}) {
    Simulation simulation({get_two_socket_machine(), 4, nodes}, nodes);
    std::array<int, 4> completed_counts{};
    const auto program = [&](coll::Team& team) -> Task {
      for (int word = 0, &local_count = completed_counts[team.get_rank()]; local_count < 2000;
           ++local_count) {
        co_await coll::bcast(team, make_byte_buffer(&word, sizeof word), 0);
        if (local_count - *std::ranges::min_element(completed_counts) > 200) {
          fail(ErrorClass::other, "lead exceeds 200 calls");
        }
      }
    };
    EXPECT_THAT(simulation.run(program), Each(""));
  }
}

TEST(Simulated, AllreduceGivesTheSameBitsOnEveryRankCallAndRun) {
  for (const auto& [count, nodes] : {std::pair{1, 1}, {9001, 1}, {1, 3}, {9001, 3}}) {
    std::vector<double> first;
    for (int seed = 0; seed < 2; ++seed) {
      Simulation simulation({get_two_socket_machine(), 23, nodes}, seed);
      const auto program = [&, size = count](coll::Team& team) -> Task {
        std::mt19937_64 random(team.get_rank());
        std::vector<double> in(size);
        std::vector<double> out(size);
        for (double& value : in) value = std::exp(std::normal_distribution(0.0, 5.0)(random));
        const Datatype* type = &Datatype::get_named(TypeId::c_double);
        const Buffer from{reinterpret_cast<std::byte*>(in.data()), size, type};
        const Buffer to{reinterpret_cast<std::byte*>(out.data()), size, type};
        for (int call = 0; call < 6; ++call) {
          co_await coll::allreduce(team, from, to, Op::get_named(OpId::sum));
          if (first.empty()) first = out;
          if (out != first) fail(ErrorClass::other, "call {} differs", call);
        }
      };
      EXPECT_THAT(simulation.run(program), Each(""));
    }
  }
}

// The barriers set up the shared-memory context between the two calls.
TEST(Simulated, ASmallReduceGivesTheSameBitsBeforeAndAfterTheSetup) {
  for (int seed = 0; seed < 80; ++seed) {
    std::mt19937_64 random(seed);
    const auto rank_count = static_cast<int>(4 + random() % 30);
    const auto size = static_cast<Count>(1 + random() % (1U << random() % 12));
    const auto root = static_cast<Rank>(random() % rank_count);
    Simulation simulation(
        {get_two_socket_machine(), rank_count, seed % 2 == 0 ? 1 : 2 + seed % 4 / 2, seed % 3 == 0},
        seed);
    const auto program = [&](coll::Team& team) -> Task {
      std::mt19937_64 values(team.get_rank());
      std::vector<double> in(size);
      std::vector<double> out(size);
      for (double& value : in) value = std::exp(std::normal_distribution(0.0, 5.0)(values));
      const Datatype* type = &Datatype::get_named(TypeId::c_double);
      const Buffer from{reinterpret_cast<std::byte*>(in.data()), size, type};
      const Buffer to{reinterpret_cast<std::byte*>(out.data()), size, type};
      co_await coll::reduce(team, from, to, Op::get_named(OpId::sum), root);
      if (team.get_shm_state()) fail(ErrorClass::other, "the first reduce has set up");
      const std::vector<double> first = out;
      for (int call = 0; call < 4; ++call) co_await coll::barrier(team);
      if (!team.get_shm_state()) fail(ErrorClass::other, "the barriers have not set up");
      co_await coll::reduce(team, from, to, Op::get_named(OpId::sum), root);
      if (out != first) fail(ErrorClass::other, "the results differ");
    };
    EXPECT_THAT(simulation.run(program), Each("")) << "seed " << seed;
  }
}

// The bytes that the recorded reads transferred into each object of `type`.
std::map<int, Bytes> sum_incoming_bytes(const Simulation& simulation, ObjectType type) {
  std::map<int, Bytes> bytes;
  for (const ReadRecord& read : simulation.reads) {
    const int reader = simulation.get_object_index(read.reader, type);
    if (reader != simulation.get_object_index(read.writer, type)) bytes[reader] += read.size;
  }
  return bytes;
}

void run_once(Simulation& simulation, Kind kind, Bytes size, Rank root) {
  const auto program = [&](coll::Team& team) -> Task {
    std::vector<std::byte> data(size);
    const Buffer buffer = make_byte_buffer(data.data(), size);
    co_await warm_up(team);
    Task task = kind == Kind::bcast
                    ? coll::bcast(team, buffer, root)
                    : coll::allreduce(team, buffer, buffer, Op::get_named(OpId::bxor));
    co_await task;
  };
  simulation.reads.clear();
  EXPECT_THAT(simulation.run(program), Each(""));
  std::erase_if(simulation.reads, [](const ReadRecord& read) { return read.size == 0; });
}

TEST(Simulated, ABroadcastEntersEachDomainOnce) {
  for (const auto& [name, machine] : load_large_machines()) {
    const int ranks = std::min(count_hardware_threads(machine), 512);
    Simulation simulation({machine, ranks, 1, true}, 1);
    for (const auto& [size, root] : {std::pair{Bytes{8}, 0}, {Bytes{100'001}, ranks - 2}}) {
      run_once(simulation, Kind::bcast, size, root);
      for (const ObjectType type : {ObjectType::package, ObjectType::numa, ObjectType::l3}) {
        if (machine.get_objects(type).empty()) continue;
        std::map<int, Bytes> expected;
        for (int rank = 0; rank < ranks; ++rank) {
          expected[simulation.get_object_index(rank, type)] = size;
        }
        expected.erase(simulation.get_object_index(root, type));
        EXPECT_EQ(sum_incoming_bytes(simulation, type), expected)
            << name << ", " << get_type_name(type);
      }
    }
  }
}

// Prints the table of docs/collectives.md.
TEST(Simulated, TheHierarchyCrossesFewerBoundariesThanAFlatTree) {
  for (const auto& [name, machine] : load_large_machines()) {
    const int ranks = std::min(count_hardware_threads(machine), 512);
    for (const auto& [kind, size] :
         {std::pair{Kind::bcast, 64_KiB}, {Kind::allreduce, Bytes{8}}, {Kind::allreduce, 64_KiB}}) {
      std::string row = format_text("| {} | {} | {}", name, ranks,
                                    coll::Signature{kind, proc_null, size}.describe());
      std::map<std::string, Bytes> crossing_bytes;
      for (const char* hierarchy : {"auto", "flat"}) {
        Simulation simulation({machine, ranks, 1, false, hierarchy}, 1);
        run_once(simulation, kind, size, 0);
        for (const ObjectType type : {ObjectType::package, ObjectType::numa}) {
          Bytes total_bytes = 0;
          for (const auto& [object, bytes] : sum_incoming_bytes(simulation, type)) {
            total_bytes += bytes;
          }
          crossing_bytes[hierarchy] += total_bytes;
          row += format_text(" | {:.1f}",
                             static_cast<double>(total_bytes) / static_cast<double>(size));
        }
      }
      std::puts((row + " |").c_str());
      EXPECT_LE(4 * crossing_bytes["auto"], crossing_bytes["flat"]) << row;
    }
  }
}

std::uint64_t get_xpmem_attachment_count() {
  const Counter* counter = Counter::get_first();
  while (counter->get_name() != "xpmem_attachments") counter = counter->get_next();
  return counter->get_value();
}

TEST(Simulated, XpmemServesPrivateBuffersFromFewAttachments) {
  get_setting("DUNLIN_XPMEM").set_value(XPMEM_MOCK);
  for (const int size : {2, 9}) {
    std::mt19937_64 random(size);
    Simulation simulation({get_two_socket_machine(), size}, size);
    const std::uint64_t before = get_xpmem_attachment_count();
    run_random_collectives(simulation, make_rank_list(size), 120, 60'000, random);
    EXPECT_GT(get_xpmem_attachment_count(), before);
    EXPECT_LE(get_xpmem_attachment_count() - before, 12U * size);
  }
  get_setting("DUNLIN_XPMEM").set_value("auto");
}

// Rank 2 makes `mismatched_call` and the other ranks `common_call`. Then all finalize the team.
std::vector<std::string> run_mismatched_calls(
    int ranks, const std::function<Task(coll::Team&)>& common_call,
    const std::function<Task(coll::Team&)>& mismatched_call) {
  Simulation simulation({get_two_socket_machine(), ranks}, ranks);
  std::vector<std::string> errors;
  const auto program = [&](coll::Team& team) -> Task {
    co_await warm_up(team);
    try {
      Task task =
          team.get_rank() == std::min(2, ranks - 1) ? mismatched_call(team) : common_call(team);
      co_await task;
    } catch (const Error& error) {
      errors.push_back(error.message);
    }
    co_await coll::barrier(team);
    co_await coll::finalize_team(team, true);
  };
  for (const std::string& error : simulation.run(program)) errors.push_back(error);
  return errors;
}

TEST(Simulated, AMismatchNamesBothCalls) {
  std::vector<std::byte> data(400_KiB);
  const auto bcast = [&](Bytes size, Rank root) {
    return [&data, size, root](coll::Team& team) {
      return coll::bcast(team, make_byte_buffer(data.data(), size), root);
    };
  };
  const auto allreduce = [&](coll::Team& team) {
    const Buffer buffer = make_byte_buffer(data.data(), 4);
    return coll::allreduce(team, buffer, buffer, Op::get_named(OpId::bor));
  };
  const auto has_error_naming = [](const char* a, const char* b) {
    return Contains(AllOf(HasSubstr(a), HasSubstr(b)));
  };
  for (const int ranks : {4, 70}) {
    EXPECT_THAT(run_mismatched_calls(ranks, allreduce, bcast(4, 0)),
                has_error_naming("MPI_Allreduce", "MPI_Bcast"));
    EXPECT_THAT(run_mismatched_calls(ranks, bcast(400, 0), bcast(400_KiB, 0)),
                has_error_naming("400 bytes", "409600 bytes"));
    // No rank reads from rank 2, and rank 2 reads from no rank.
    EXPECT_THAT(run_mismatched_calls(ranks, bcast(4, 0), bcast(4, 2)),
                has_error_naming("root 0", "root 2"));
    // No rank publishes.
    EXPECT_THAT(run_mismatched_calls(ranks, bcast(4, 2), bcast(4, 0)),
                has_error_naming("root 0", "root 2"));
  }
  // With two ranks, one size selects shared memory and the other a message.
  EXPECT_THAT(run_mismatched_calls(2, bcast(8, 0), bcast(64_KiB, 0)),
              has_error_naming("8 bytes", "65536 bytes"));
}

TEST(Simulated, TeamsBeyondTheContextLimitUseMessages) {
  Simulation simulation({get_two_socket_machine(), 3}, 1);
  std::vector<std::uint64_t> messages;
  const auto program = [&](coll::Team& team) -> Task {
    std::deque<coll::Team> branches;
    for (int i = 0; i < 300; ++i) {
      if (i == 150) branches.clear();
      const std::uint64_t before = simulation.sent_message_count;
      branches.push_back(team.create_branch());
      co_await warm_up(branches.back());
      if (team.get_rank() == 0) messages.push_back(simulation.sent_message_count - before);
    }
  };
  EXPECT_THAT(simulation.run(program), Each(""));
  EXPECT_GT(messages[140], 2 * messages[10]);
  EXPECT_GT(messages[140], 2 * messages[160]) << "freed contexts must not count toward the limit";
}

TEST(Hierarchy, DropsLevelsThatGroupNothingAndKeepsDomainsTogether) {
  const auto draw = [](const std::vector<int>& threads, const char* types) {
    std::vector<topo::CpuSet> cpus;
    for (const int thread : threads) {
      cpus.push_back(thread < 0 ? get_two_socket_machine().get_cpus()
                                : get_two_socket_machine().get_objects(ObjectType::thread)[thread]);
    }
    return topo::format_hierarchy_tree(
        topo::group_ranks(get_two_socket_machine(), cpus, topo::parse_hierarchy_types(types)));
  };
  EXPECT_EQ(draw({0, 1, 2}, "auto"), "Machine: ranks 0-2\n");
  EXPECT_EQ(draw({0, 64}, "auto"), "Machine: ranks 0-1\n");
  EXPECT_EQ(draw({0, 64, 1, 65}, "flat"), "Machine: ranks 0-3\n");
  EXPECT_EQ(draw({0, 64, 1, 65, -1}, "auto"),
            "Machine: ranks 0-4\n  Package: ranks 0,2\n  Package: ranks 1,3\n  Package: rank 4\n");
  EXPECT_EQ(
      draw({0, 8, 9, 64, 65}, "l3,package"),
      "Machine: ranks 0-4\n  Package: ranks 0-2\n    L3Cache: rank 0\n    L3Cache: ranks 1-2\n"
      "  Package: ranks 3-4\n    L3Cache: ranks 3-4\n");
  EXPECT_THROW(topo::parse_hierarchy_types("l3,rack"), Error);
}

TEST(Reductions, HaveTheSameBitsWithoutAShmContext) {
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const auto flip_biased_coin = [&] { return random() % 3 == 0; };
    Cluster cluster{
        get_two_socket_machine(), 2 + static_cast<int>(random() % 18),  flip_biased_coin() ? 3 : 1,
        flip_biased_coin(),       flip_biased_coin() ? "flat" : "auto", flip_biased_coin(),
        flip_biased_coin()};
    const auto count = static_cast<Count>(1 + random() % (1U << random() % 17));
    const auto expected = reduce_doubles(cluster, count);
    cluster.fails_context_allocation = true;
    EXPECT_TRUE(reduce_doubles(cluster, count) == expected)
        << "seed " << seed << ": " << cluster.ranks << " ranks, " << count << " elements";
  }
}

}  // namespace
}  // namespace dunlin::test
