// Bisections of a graph, and their refinement by the method of Fiduccia and Mattheyses.
#pragma once

#include <cstdint>
#include <vector>

#include "topo/graph_partition.hpp"

namespace dunlin::topo {

using Sides = std::vector<std::uint8_t>;  // by vertex, 0 or 1

// After either function, the weight of side 0 differs from `target_weight` by at most half of the
// largest vertex weight. So it is exact if all vertex weights are 1.

// Grows side 0 from each of several seed vertices, and returns the best result.
Sides grow_bisection(const UndirectedGraph& graph, int target_weight);
// Balances `sides`, and lowers its cut. Returns the cut.
int refine_bisection(const UndirectedGraph& graph, int target_weight, Sides& sides);

}  // namespace dunlin::topo
