// Maps the vertices of a virtual topology to processes, so that few edges leave a node, and then so
// that few edges within each node leave a NUMA domain. Only integer arithmetic is used, so all
// processes compute the same result.
#pragma once

#include <span>
#include <vector>

#include "topo/graph_partition.hpp"
#include "topo/grid_partition.hpp"

namespace dunlin::topo {

// Any numbers that are equal for the processes of one node, and of one of its NUMA domains.
struct ProcessLocation {
  int node = 0;
  int numa = 0;

  auto operator<=>(const ProcessLocation&) const = default;
};

// Both take a location for each vertex's process, and return the vertex of each process. Each level
// changes the mapping only if that lowers its cut, starting from the identity. A process's vertex
// does not depend on `numa` of the processes of other nodes.
std::vector<int> map_grid(const Grid& grid, std::span<const ProcessLocation> locations);
std::vector<int> map_graph(const DirectedGraph& graph, std::span<const ProcessLocation> locations);

}  // namespace dunlin::topo
