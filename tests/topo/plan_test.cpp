#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>

#include "base/error.hpp"
#include "topo/binding.hpp"
#include "topo/gpu_plan.hpp"
#include "topo/nic_plan.hpp"

namespace dunlin::topo {
namespace {

using enum ObjectType;
using testing::ElementsAre;

int random_int(std::mt19937& random, int low, int high) {
  return std::uniform_int_distribution(low, high)(random);
}

Machine make_random_machine(std::mt19937& random) {
  return load_synthetic_machine(format_text(
      "pack:{} numa:{} l3:{} core:{} pu:{}", random_int(random, 1, 3), random_int(random, 1, 4),
      random_int(random, 1, 2), random_int(random, 1, 4), random_int(random, 1, 2)));
}

std::vector<std::string> plan_cpu_lists(int rank_count, BindingPolicy policy = {},
                                        CpuSet allowed = ~CpuSet()) {
  static const Machine two_sockets = load_synthetic_machine("pack:2 numa:2 core:3 pu:2");
  std::vector<std::string> texts;
  for (const CpuSet& cpus : plan_binding(two_sockets, allowed, rank_count, policy)) {
    texts.push_back(to_string(cpus));
  }
  return texts;
}

TEST(SpareCpus, AreTheNearestThatSufficeForTheirRanks) {
  const Machine two_sockets = load_synthetic_machine("pack:2 numa:2 core:4 pu:1");
  const auto select_for_rank = [&](unsigned long spare_mask, int rank) {
    std::vector<CpuSet> bindings;
    for (int cpu = 0; cpu < 16; ++cpu) {
      if (!(spare_mask >> cpu & 1)) bindings.emplace_back(1UL << cpu);
    }
    return to_string(select_spare_cpus(two_sockets, spare_mask, bindings, rank));
  };
  EXPECT_EQ(select_for_rank(0x8888, 0), "3");
  EXPECT_EQ(select_for_rank(0x8888, 11), "15");
  EXPECT_EQ(select_for_rank(0x80c0, 0), "6-7");
  EXPECT_EQ(select_for_rank(0x8000, 0), "");
}

TEST(Machine, FindsEnclosingObject) {
  const Machine host = load_synthetic_machine("pack:2 numa:2 core:3 pu:2");
  EXPECT_EQ(host.get_objects(core).size(), 12U);
  EXPECT_EQ(host.find_enclosing_object(numa, CpuSet(0b11) << 13), 2);
  EXPECT_EQ(host.find_enclosing_object(numa, CpuSet(0b11) << 5), std::nullopt);
  EXPECT_EQ(host.find_enclosing_object(package, CpuSet(0b11) << 5), 0);
  EXPECT_EQ(host.find_enclosing_object(l3, CpuSet(1)), std::nullopt);
  EXPECT_EQ(find_object_type("hwloc://numanode"), numa);
  EXPECT_EQ(find_object_type(""), std::nullopt);
  EXPECT_THROW(load_synthetic_machine("pack:two"), Error);
  EXPECT_THROW(load_xml_machine("/dev/null"), Error);
}

TEST(Binding, GivesEachRankItsShare) {
  EXPECT_THAT(plan_cpu_lists(1), ElementsAre("0-23"));
  EXPECT_THAT(plan_cpu_lists(2), ElementsAre("0-11", "12-23"));
  EXPECT_THAT(plan_cpu_lists(3), ElementsAre("0-5", "6-11", "12-23"));
  EXPECT_THAT(plan_cpu_lists(2, {}, CpuSet(0b111100)), ElementsAre("2-3", "4-5"));
  EXPECT_THAT(plan_cpu_lists(25), testing::Each("0-23"));
}

TEST(Binding, FollowsThePolicy) {
  EXPECT_THAT(plan_cpu_lists(4, {.map_by = package}), ElementsAre("0-5", "12-17", "6-11", "18-23"));
  EXPECT_THAT(plan_cpu_lists(5, {.map_by = numa, .bind_to = core}),
              ElementsAre("0-1", "6-7", "12-13", "18-19", "2-3"));
  EXPECT_THAT(plan_cpu_lists(3, {.map_by = core, .bind_to = core}),
              ElementsAre("0-1", "2-3", "4-5"));
  EXPECT_THAT(plan_cpu_lists(3, {.bind_to = package}), ElementsAre("0-11", "0-11", "12-23"));
  EXPECT_THAT(plan_cpu_lists(2, {.bind_to = machine}), testing::Each("0-23"));
}

TEST(Binding, SharesNoCpuAndSplitsCoresOnlyIfNeeded) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Machine host = make_random_machine(random);
    CpuSet allowed = host.get_objects(core)[0];
    std::size_t core_count = 1;
    for (const CpuSet& core_cpus : std::span(host.get_objects(core)).subspan(1)) {
      if (random_int(random, 0, 3) == 0) continue;
      allowed |= core_cpus;
      ++core_count;
    }
    const int rank_count = random_int(random, 1, allowed.count());
    const std::array<std::optional<ObjectType>, 4> maps = {std::nullopt, numa, package, core};
    CpuSet assigned;
    for (const CpuSet& cpus : plan_binding(host, allowed, rank_count, {.map_by = maps[seed % 4]})) {
      ASSERT_TRUE(cpus.any() && includes_cpus(allowed, cpus) && !has_overlap(assigned, cpus));
      assigned |= cpus;
      if (static_cast<std::size_t>(rank_count) > core_count) continue;
      for (const CpuSet& core_cpus : host.get_objects(core)) {
        ASSERT_TRUE(!has_overlap(cpus, core_cpus) || includes_cpus(cpus, core_cpus));
      }
    }
  }
}

// A reference implementation of locality, for ranks within one NUMA node or on whole ones.
std::set<int> find_local_nics(const Machine& host, const std::vector<Device>& nics,
                              const CpuSet& cpus) {
  for (const ObjectType level : {numa, package, machine}) {
    std::set<int> local_nics;
    for (const CpuSet& object : host.get_objects(level)) {
      for (int i = 0; i < std::ssize(nics); ++i) {
        if (has_overlap(object, cpus) && has_overlap(object, nics[i].local_cpus)) {
          local_nics.insert(i);
        }
      }
    }
    if (!local_nics.empty()) return local_nics;
  }
  return {};
}

TEST(NicPlan, IsLocalAndBalancedOnRandomMachines) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Machine host = make_random_machine(random);
    const auto pick_object = [&](ObjectType type) {
      return random_int(random, 0, host.get_objects(type).size() - 1);
    };
    std::vector<Device> nics(random_int(random, 1, 32));
    for (Device& nic : nics) {
      const int node = pick_object(numa);
      nic = {.local_cpus = host.get_objects(numa)[node],
             .bridges = {2 * node + random_int(random, 0, 1)}};
    }
    std::vector<RankLocation> ranks(random_int(random, 1, 70));
    for (RankLocation& rank : ranks) {
      const int kind = random_int(random, 0, 5);
      rank.cpus = kind == 0   ? host.get_cpus()
                  : kind == 1 ? host.get_objects(numa)[pick_object(numa)] |
                                    host.get_objects(numa)[pick_object(numa)]
                              : host.get_objects(core)[pick_object(core)];
    }

    const std::vector<NicAssignment> plan = plan_nics(host, nics, ranks);
    std::vector<int> load(nics.size());
    std::vector<int> stripe_use_counts(nics.size());
    for (const NicAssignment& choice : plan) {
      ++load[choice.order[0]];
      for (int i = 1; i < choice.assigned_count; ++i) ++stripe_use_counts[choice.order[i]];
    }
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      const std::vector<int>& order = plan[rank].order;
      const std::set<int> local_nics = find_local_nics(host, nics, ranks[rank].cpus);
      ASSERT_EQ(std::set(order.begin(), order.begin() + plan[rank].local_count), local_nics);
      ASSERT_EQ(std::set(order.begin(), order.end()).size(), nics.size());
      for (const int other : local_nics) {
        ASSERT_LT(load[order[0]] - load[other], 2);
        ASSERT_EQ(stripe_use_counts[other], load[other] == 0 ? 1 : 0);
      }
    }
  }
}

TEST(GpuPlan, IsBalancedAndOtherwiseNearest) {
  Machine host = load_synthetic_machine("pack:2 numa:2 core:2 pu:1");
  std::vector<std::string> addresses;
  for (const int node : {3, 2, 0, 0}) {
    addresses.push_back(format_text("0000:0{}:00.0", addresses.size()));
    host.devices.push_back(
        {.address = addresses.back(), .local_cpus = host.get_objects(numa)[node]});
  }
  using Plan = std::vector<std::vector<int>>;
  const auto plan = [&](int rank_count, int gpus_per_rank) {
    return plan_gpus(host, addresses, plan_binding(host, ~CpuSet(), rank_count, {}), gpus_per_rank);
  };
  EXPECT_EQ(plan(4, 1), (Plan{{2}, {3}, {1}, {0}}));
  EXPECT_EQ(plan(2, 2), (Plan{{2, 3}, {0, 1}}));
  EXPECT_EQ(plan(8, 1), (Plan{{2}, {3}, {2}, {3}, {1}, {1}, {0}, {0}}));
  EXPECT_THAT(plan(5, 3), testing::Each(testing::SizeIs(3)));
  const std::vector<CpuSet> one_socket(4, host.get_objects(numa)[0]);
  EXPECT_EQ(plan_gpus(host, addresses, one_socket, 1), (Plan{{2}, {3}, {0}, {1}}));
}

// Two host bridges, each over two switches, each over two NICs and a GPU.
Machine make_switched_machine() {
  Machine host = load_synthetic_machine("pack:1 core:8 pu:1");
  for (int i = 0; i < 8; ++i) {
    host.devices.push_back({.address = format_text("0000:1{}:00.0", i),
                            .names = {format_text("nic{}", i)},
                            .local_cpus = host.get_cpus(),
                            .bridges = {i / 4, 10 + i / 2}});
  }
  for (int i = 0; i < 4; ++i) {
    host.devices.push_back({.address = format_text("0000:2{}:00.0", i),
                            .names = {format_text("cuda{}", 3 - i)},
                            .local_cpus = host.get_cpus(),
                            .bridges = {i / 2, 10 + i},
                            .pci_class = 0x0302,
                            .vendor = 0x10de});
  }
  return host;
}

TEST(GpuPlan, TheGpuInUseOverridesTheVisibleOne) {
  const Machine host = make_switched_machine();
  EXPECT_EQ(locate_gpu(host, {.ordinal = {0, -1, -1}})->address, "0000:23:00.0");
  EXPECT_EQ(locate_gpu(host, {{0, -1, -1}, {"0000:21:00.0"}})->address, "0000:21:00.0");
}

std::vector<int> plan_primary_nics(const std::vector<RankLocation>& ranks) {
  const Machine host = make_switched_machine();
  std::vector<int> first;
  for (const NicAssignment& choice : plan_nics(host, std::span(host.devices).first(8), ranks)) {
    first.push_back(choice.order[0]);
  }
  return first;
}

TEST(NicPlan, SpreadsOverHostBridgesAndThenSwitches) {
  EXPECT_THAT(plan_primary_nics(std::vector<RankLocation>(5, {CpuSet(1)})),
              ElementsAre(0, 4, 2, 6, 1));
}

TEST(NicPlan, KeepsClaimsAndPlansAroundThem) {
  EXPECT_THAT(plan_primary_nics({{CpuSet(1)}, {.cpus = CpuSet(1), .claimed_nic = 0}}),
              ElementsAre(4, 0));
}

TEST(NicPlan, FollowsTheOneVisibleGpu) {
  const auto make_rank_with_gpus = [](const char* devices) {
    setenv("CUDA_VISIBLE_DEVICES", devices, 1);
    return RankLocation{CpuSet(1), VisibleGpu::read_environment()};
  };
  EXPECT_THAT(plan_primary_nics(
                  {make_rank_with_gpus("0"), make_rank_with_gpus("0"), make_rank_with_gpus("2")}),
              ElementsAre(6, 7, 2));
  EXPECT_THAT(plan_primary_nics({make_rank_with_gpus("0,1")}), ElementsAre(0));
  EXPECT_THAT(plan_primary_nics({make_rank_with_gpus("9")}), ElementsAre(0));
}

TEST(NicPlan, LocatesByAddressThenByName) {
  const Machine host = make_switched_machine();
  EXPECT_EQ(locate_nic(host, {"nic1", "0000:15:00.0"}).address, "0000:15:00.0");
  EXPECT_EQ(locate_nic(host, {"nic1", ""}).address, "0000:11:00.0");
  EXPECT_EQ(locate_nic(host, {"veth0", ""}).local_cpus, host.get_cpus());
}

}  // namespace
}  // namespace dunlin::topo
