#include <algorithm>
#include <random>
#include <ranges>

#include "handles.hpp"

namespace dunlin::test {
namespace {

int get_topology_kind(MPI_Comm comm) {
  int kind = -1;
  EXPECT_OK(MPI_Topo_test(comm, &kind));
  return kind;
}

Ints create_dims(int nodes, Ints dims) {
  EXPECT_OK(MPI_Dims_create(nodes, int(dims.size()), dims.data()));
  return dims;
}

// The minimum difference between the largest and the smallest of `count` factors, by brute force.
// NOLINTNEXTLINE(misc-no-recursion)
int find_min_spread(int nodes, int count, int low = INT32_MAX, int high = 0) {
  if (count == 1) return std::max(high, nodes) - std::min(low, nodes);
  int best = INT32_MAX;
  for (int factor = 1; factor <= nodes; ++factor) {
    if (nodes % factor != 0) continue;
    best = std::min(best, find_min_spread(nodes / factor, count - 1, std::min(low, factor),
                                          std::max(high, factor)));
  }
  return best;
}

TEST(Dims, HaveMinimumSpread) {
  for (int nodes = 1 + get_world_rank(); nodes <= 750; nodes += get_world_size()) {
    for (int count = 1; count <= 4; ++count) {
      const Ints dims = create_dims(nodes, Ints(count));
      EXPECT_EQ(std::accumulate(dims.begin(), dims.end(), 1, std::multiplies()), nodes);
      EXPECT_TRUE(std::ranges::is_sorted(std::views::reverse(dims)));
      EXPECT_EQ(dims.front() - dims.back(), find_min_spread(nodes, count))
          << nodes << " in " << count;
    }
  }
  EXPECT_EQ(create_dims(5040, {0, 0, 0}), (Ints{21, 16, 15}));  // as close as 20, 18, 14
  EXPECT_EQ(create_dims(98784, Ints(5)), (Ints{14, 14, 9, 8, 7}));
  EXPECT_EQ(create_dims(72, {0, 3, 0}), (Ints{6, 3, 4}));
  EXPECT_EQ(create_dims(INT32_MAX, {0, 0}), (Ints{INT32_MAX, 1}));
  EXPECT_EQ(create_dims(2'095'133'040, Ints(12)).front(), 19);  // the int with the most divisors
  EXPECT_EQ(create_dims(1 << 30, Ints(100))[29], 2);
  Ints impossible = {0, 4};
  EXPECT_CLASS(MPI_Dims_create(6, 2, impossible.data()), MPI_ERR_DIMS);
}

TEST(Grids, UseRowMajorOrder) {
  const Ints dims = create_dims(get_world_size(), {0, 0}), periods = {0, 7};
  const int row = get_world_rank() / dims[1], column = get_world_rank() % dims[1];
  Comm first, grid;
  EXPECT_OK(
      MPI_Cart_create(MPI_COMM_WORLD, 2, dims.data(), periods.data(), 0, first.get_address()));
  MPI_Comm_dup(first, grid.get_address());
  EXPECT_EQ(get_topology_kind(grid), MPI_CART);
  EXPECT_EQ(get_topology_kind(MPI_COMM_WORLD), MPI_UNDEFINED);

  Ints actual_dims(2), actual_periods(2), coords(2), last(2);
  int count = 0, rank = -1, source = 0, dest = 0;
  EXPECT_OK(MPI_Cartdim_get(grid, &count));
  EXPECT_OK(MPI_Cart_get(grid, count, actual_dims.data(), actual_periods.data(), coords.data()));
  EXPECT_EQ(actual_dims, dims);
  EXPECT_EQ(actual_periods, (Ints{0, 1}));
  EXPECT_EQ(coords, (Ints{row, column}));
  EXPECT_OK(MPI_Cart_coords(grid, get_world_size() - 1, 2, last.data()));
  EXPECT_EQ(last, (Ints{dims[0] - 1, dims[1] - 1}));
  EXPECT_OK(MPI_Cart_rank(grid, Ints{row, column - 3 * dims[1]}.data(), &rank));
  EXPECT_EQ(rank, get_world_rank());
  EXPECT_CLASS(MPI_Cart_rank(grid, Ints{-1, 0}.data(), &rank), MPI_ERR_ARG);

  EXPECT_OK(MPI_Cart_shift(grid, 0, 1, &source, &dest));
  EXPECT_EQ(source, row > 0 ? get_world_rank() - dims[1] : MPI_PROC_NULL);
  EXPECT_EQ(dest, row + 1 < dims[0] ? get_world_rank() + dims[1] : MPI_PROC_NULL);
  EXPECT_OK(MPI_Cart_shift(grid, 1, INT32_MIN, &source, &dest));
  EXPECT_EQ(source, row * dims[1] + (column - std::int64_t{INT32_MIN}) % dims[1]);
  EXPECT_CLASS(MPI_Cart_shift(grid, 2, 1, &source, &dest), MPI_ERR_ARG);
  EXPECT_CLASS(MPI_Cartdim_get(MPI_COMM_WORLD, &count), MPI_ERR_TOPOLOGY);
}

TEST(Grids, SplitIntoSubgrids) {
  const Ints dims = create_dims(get_world_size(), {0, 0, 0});
  Comm grid;
  MPI_Cart_create(MPI_COMM_WORLD, 3, dims.data(), Ints(3).data(), 0, grid.get_address());
  for (int mask = 0; mask < 8; ++mask) {
    const Ints remain_dims = {mask & 1, mask & 2, mask & 4};
    const auto get_dropped_coords = [&](int rank) {
      Ints coords(3);
      MPI_Cart_coords(grid, rank, 3, coords.data());
      for (int i = 0; i < 3; ++i) coords[i] *= !remain_dims[i];
      return coords;
    };
    Comm slice;
    EXPECT_OK(MPI_Cart_sub(grid, remain_dims.data(), slice.get_address()));
    EXPECT_EQ(gather_peer_ranks(slice), select_ranks([&](int rank) {
                return get_dropped_coords(rank) == get_dropped_coords(get_world_rank());
              }));
    int count = -1;
    MPI_Cartdim_get(slice, &count);
    EXPECT_EQ(count, __builtin_popcount(mask));
  }
}

TEST(Grids, MayExcludeRanks) {
  const int one = 1, too_many = get_world_size() + 1;
  int rank = -1;
  Comm point, null_result;
  EXPECT_OK(MPI_Cart_map(MPI_COMM_WORLD, 1, &one, &one, &rank));
  EXPECT_EQ(rank, get_world_rank() == 0 ? 0 : MPI_UNDEFINED);
  EXPECT_OK(MPI_Cart_create(MPI_COMM_WORLD, 0, nullptr, nullptr, 0, point.get_address()));
  EXPECT_EQ(point.is_null(), get_world_rank() > 0);
  EXPECT_CLASS(MPI_Cart_create(MPI_COMM_WORLD, 1, &too_many, &one, 0, null_result.get_address()),
               MPI_ERR_ARG);
}

TEST(Graphs, ReturnTheirIndexAndEdges) {
  const int nodes = std::max(get_world_size() - 1, 1);
  Ints index, edges;
  for (int node = 0; node < nodes; ++node) {
    edges.insert(edges.end(), {(node + 1) % nodes, (node + nodes - 1) % nodes});
    index.push_back(static_cast<int>(edges.size()));
  }
  Comm ring;
  int rank = -1;
  EXPECT_OK(MPI_Graph_map(MPI_COMM_WORLD, nodes, index.data(), edges.data(), &rank));
  EXPECT_OK(
      MPI_Graph_create(MPI_COMM_WORLD, nodes, index.data(), edges.data(), 1, ring.get_address()));
  ASSERT_EQ(rank, ring.is_null() ? MPI_UNDEFINED : get_comm_rank(ring));
  if (ring.is_null()) return;
  EXPECT_EQ(get_topology_kind(ring), MPI_GRAPH);
  int node_count = 0, edge_count = 0, degree = 0;
  EXPECT_OK(MPI_Graphdims_get(ring, &node_count, &edge_count));
  Ints actual_index(node_count), actual_edges(edge_count);
  EXPECT_OK(MPI_Graph_get(ring, node_count, edge_count, actual_index.data(), actual_edges.data()));
  EXPECT_EQ(actual_index, index);
  EXPECT_EQ(actual_edges, edges);
  EXPECT_OK(MPI_Graph_neighbors_count(ring, 0, &degree));
  Ints neighbors(degree);
  EXPECT_OK(MPI_Graph_neighbors(ring, 0, degree, neighbors.data()));
  EXPECT_EQ(neighbors, (Ints{edges[0], edges[1]}));
  EXPECT_CLASS(MPI_Graph_neighbors_count(ring, nodes, &degree), MPI_ERR_RANK);
}

struct Adjacency {
  Ints sources, source_weights, destinations, destination_weights;
  bool operator==(const Adjacency&) const = default;
};

Adjacency get_adjacency(MPI_Comm graph) {
  int in = -1, out = -1, weighted = -1;
  EXPECT_EQ(get_topology_kind(graph), MPI_DIST_GRAPH);
  EXPECT_OK(MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted));
  Adjacency adjacency{Ints(in), Ints(weighted ? in : 0), Ints(out), Ints(weighted ? out : 0)};
  EXPECT_OK(MPI_Dist_graph_neighbors(
      graph, in, adjacency.sources.data(), adjacency.source_weights.data(), out,
      adjacency.destinations.data(), adjacency.destination_weights.data()));
  return adjacency;
}

TEST(DistributedGraphs, AcceptEdgesFromAnyRank) {
  std::mt19937 random(4);
  const auto weights = [](const Ints& list) {
    return list.empty() ? MPI_WEIGHTS_EMPTY : list.data();
  };
  for (int round = 0; round < 20; ++round) {
    Adjacency expected, specified;
    for (int specifying_rank = 0, weight = 0; specifying_rank < get_world_size();
         ++specifying_rank) {
      for (unsigned count = random() % 4; count > 0; --count, ++weight) {
        const int source = static_cast<int>(random() % get_world_size()),
                  destination = static_cast<int>(random() % get_world_size());
        const auto add_edge = [&](Ints& ranks, int rank, Ints& list) {
          ranks.push_back(rank), list.push_back(weight);
        };
        if (destination == get_world_rank()) {
          add_edge(expected.sources, source, expected.source_weights);
        }
        if (source == get_world_rank()) {
          add_edge(expected.destinations, destination, expected.destination_weights);
        }
        if (specifying_rank != get_world_rank()) continue;
        specified.sources.push_back(source);
        add_edge(specified.destinations, destination, specified.destination_weights);
      }
    }
    Comm general, adjacent;
    EXPECT_OK(MPI_Dist_graph_create(
        MPI_COMM_WORLD, int(specified.sources.size()), specified.sources.data(),
        Ints(specified.sources.size(), 1).data(), specified.destinations.data(),
        weights(specified.destination_weights), MPI_INFO_NULL, 0, general.get_address()));
    EXPECT_EQ(get_adjacency(general), expected);
    EXPECT_OK(MPI_Dist_graph_create_adjacent(
        MPI_COMM_WORLD, int(expected.sources.size()), expected.sources.data(), MPI_UNWEIGHTED,
        int(expected.destinations.size()), expected.destinations.data(), MPI_UNWEIGHTED,
        MPI_INFO_NULL, 0, adjacent.get_address()));
    EXPECT_EQ(get_adjacency(adjacent),
              (Adjacency{expected.sources, {}, expected.destinations, {}}));
  }
}

}  // namespace
}  // namespace dunlin::test
