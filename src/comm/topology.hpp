// Virtual topologies.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "comm/comm.hpp"

namespace dunlin {

enum class TopologyKind { none, cartesian, graph, distributed_graph };

struct Topology {
  TopologyKind kind = TopologyKind::none;

  // This rank's neighbors, in the order of the neighborhood collectives. On a grid both lists hold
  // the lower and then the upper neighbor of each dimension, and `proc_null` beyond a boundary.
  std::vector<Rank> sources;
  std::vector<Rank> destinations;

  // A Cartesian grid.
  std::vector<int> dims;
  std::vector<int> periods;

  // A graph, as MPI_Graph_create takes it.
  std::vector<int> index;
  std::vector<Rank> edges;

  // A distributed graph.
  bool is_weighted = false;
  std::vector<int> source_weights;
  std::vector<int> destination_weights;
};

// Both throw MPI_ERR_TOPOLOGY if `comm` has none, or one of another kind.
const Topology& get_topology(const Comm& comm);
const Topology& get_topology(const Comm& comm, TopologyKind kind);

// Cartesian topologies.

// Fills the zeros of `dims` with factors of `node_count` that have the minimum spread.
void balance_dims(int node_count, std::span<int> dims);
// This process's rank in a grid of `dims` over `comm`, or `undefined`.
Rank map_to_cartesian(const Comm& comm, std::span<const int> dims, std::span<const int> periods);
Ref<Comm> create_cartesian(Comm& parent, std::span<const int> dims, std::span<const int> periods,
                           bool reorder);
// `remain_dims` and `coords` have an entry for each dimension.
Ref<Comm> create_cartesian_subgrid(Comm& parent, const int* remain_dims);
Rank get_cartesian_rank(const Topology& grid, const int* coords);
std::vector<int> get_cartesian_coords(const Topology& grid, Rank rank);
// The rank at `displacement` from `rank` along `dimension`, or `proc_null`.
Rank get_shifted_rank(const Topology& grid, Rank rank, int dimension, std::int64_t displacement);

// Graphs.

Rank map_to_graph(const Comm& comm, std::span<const int> index, std::span<const Rank> edges);
Ref<Comm> create_graph(Comm& parent, std::span<const int> index, std::span<const Rank> edges,
                       bool reorder);
std::span<const Rank> get_graph_neighbors(const Topology& graph, Rank rank);

// The remote endpoints of a list of edges. `weights` is empty for MPI_UNWEIGHTED.
struct Edges {
  std::span<const Rank> ranks;
  std::optional<std::span<const int>> weights;
};

// In both, ranks number the vertices: after a reordering, the process with the new rank v has the
// edges that were specified for rank v.
Ref<Comm> create_distributed_graph(Comm& parent, const Edges& in, const Edges& out,
                                   const Info* info, bool reorder);
// `sources[i]` has the next `degrees[i]` of `out`. Any rank may specify any edge.
Ref<Comm> create_distributed_graph(Comm& parent, std::span<const Rank> sources,
                                   std::span<const int> degrees, const Edges& out, const Info* info,
                                   bool reorder);

}  // namespace dunlin
