// The machine and the programs that several simulation tests use.
#pragma once

#include <deque>
#include <vector>

#include "coll/collective_test_case.hpp"
#include "coll/simulation.hpp"

namespace dunlin::test {

const topo::Machine& get_two_socket_machine();

// Makes enough calls for any team to create its shared-memory contexts.
Task warm_up(coll::Team& team);

// Keeps up to three collectives in flight.
Task run_test_cases(coll::Team& team, std::deque<CollectiveTestCase>& test_cases);

// Each rank's results of the reductions of `count` doubles, whose sum depends on the order.
std::vector<std::vector<double>> reduce_doubles(const Cluster& cluster, Count count);

}  // namespace dunlin::test
