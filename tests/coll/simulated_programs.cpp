#include "coll/simulated_programs.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

namespace dunlin::test {

const topo::Machine& get_two_socket_machine() {
  static const auto machine = topo::load_synthetic_machine("pack:2 numa:2 l3:4 core:8 pu:1");
  return machine;
}

Task warm_up(coll::Team& team) {
  for (int i = 0; i < 20; ++i) co_await coll::barrier(team);
}

Task run_test_cases(coll::Team& team, std::deque<CollectiveTestCase>& test_cases) {
  for (std::size_t first = 0, end = 0; first < test_cases.size(); first = end) {
    end = std::min(test_cases.size(), first + 1 + first % 3);
    std::vector<Task> tasks;
    for (std::size_t i = first; i < end; ++i) tasks.push_back(test_cases[i].begin(team));
    co_await ConditionAwaiter{[&] {
      return std::count_if(tasks.rbegin(), tasks.rend(),
                           [](Task& task) { return task.advance(); }) == std::ssize(tasks);
    }};
    for (std::size_t i = first; i < end; ++i) {
      tasks[i - first].rethrow_if_failed();
      const std::string error_message = test_cases[i].check_result(team.get_rank());
      if (!error_message.empty()) fail(ErrorClass::other, "call {}: {}", i, error_message);
    }
  }
}

std::vector<std::vector<double>> reduce_doubles(const Cluster& cluster, Count count) {
  Simulation simulation(cluster, count);
  std::vector<std::vector<double>> results(cluster.ranks);
  const auto program = [&](coll::Team& team) -> Task {
    const Datatype& type = Datatype::get_named(TypeId::c_double);
    const Op& sum = Op::get_named(OpId::sum);
    std::mt19937_64 random(team.get_rank());
    std::vector<double> terms(count);
    for (double& term : terms) term = std::ldexp(static_cast<double>(random()), random() % 20);
    std::vector<double>& result = results[team.get_rank()];
    result.resize(5 * count);
    const Buffer input{reinterpret_cast<std::byte*>(terms.data()), count, &type};
    const Buffer output{reinterpret_cast<std::byte*>(result.data()), 5 * count, &type};
    const Count block_count = count / cluster.ranks;
    co_await warm_up(team);
    co_await coll::allreduce(team, input, output.slice(0, count), sum);
    co_await coll::reduce(team, input, output.slice(count, count), sum, cluster.ranks / 2);
    co_await coll::scan(team, input, output.slice(2 * count, count), sum);
    co_await coll::exscan(team, input, output.slice(4 * count, count), sum);
    co_await coll::reduce_scatter(team, input.slice(0, block_count * cluster.ranks),
                                  output.slice(3 * count, block_count), sum);
  };
  EXPECT_THAT(simulation.run(program), testing::Each(""));
  return results;
}

}  // namespace dunlin::test
