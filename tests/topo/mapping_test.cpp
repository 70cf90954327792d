#include <gtest/gtest.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <numeric>
#include <random>

#include "topo/rank_mapping.hpp"

namespace dunlin::topo {
namespace {

using Ints = std::vector<int>;
using Locations = std::vector<ProcessLocation>;
// The weight between nodes, and between the NUMA domains of one node.
using Cut = std::pair<std::int64_t, std::int64_t>;

Ints make_identity(std::size_t count) {
  Ints values(count);
  std::ranges::iota(values, 0);
  return values;
}

int compute_product(const Ints& values) {
  return std::ranges::fold_left(values, 1, std::multiplies());
}

struct TestGraph {
  Ints index, neighbors, weights;

  void add_edge(int neighbor, int weight = 1) {
    neighbors.push_back(neighbor);
    weights.push_back(weight);
  }
  void finish_vertex() { index.push_back(static_cast<int>(neighbors.size())); }

  Ints map_processes(const Locations& locations) const {
    return map_graph({index, neighbors, weights}, locations);
  }

  // Also checks that `vertex_by_process` is a permutation.
  Cut compute_cut(const Locations& locations, const Ints& vertex_by_process) const {
    Ints sorted = vertex_by_process;
    std::ranges::sort(sorted);
    EXPECT_EQ(sorted, make_identity(index.size()));
    Locations by_vertex(locations.size());
    for (std::size_t i = 0; i < locations.size(); ++i)
      by_vertex[vertex_by_process[i]] = locations[i];
    Cut cut;
    for (int vertex = 0, edge = 0; vertex < std::ssize(index); ++vertex) {
      for (; edge < index[vertex]; ++edge) {
        const ProcessLocation from = by_vertex[vertex], to = by_vertex[neighbors[edge]];
        if (from != to) (from.node != to.node ? cut.first : cut.second) += weights[edge];
      }
    }
    return cut;
  }
};

// Has an edge to the upper neighbor in each dimension.
TestGraph make_stencil(const Ints& dims, const Ints& periods) {
  TestGraph graph;
  for (int vertex = 0, vertex_count = compute_product(dims); vertex < vertex_count; ++vertex) {
    for (int i = 0, stride = vertex_count; i < std::ssize(dims); ++i) {
      stride /= dims[i];
      const int coordinate = vertex / stride % dims[i];
      if (coordinate + 1 == dims[i] && !periods[i]) continue;
      graph.add_edge(vertex + ((coordinate + 1) % dims[i] - coordinate) * stride);
    }
    graph.finish_vertex();
  }
  return graph;
}

Locations place_in_blocks(int process_count, int node_size, int numa_count = 1) {
  Locations locations;
  for (int i = 0; i < process_count; ++i) {
    locations.push_back({i / node_size, i % node_size * numa_count / node_size});
  }
  return locations;
}

Locations place_randomly(std::mt19937& random, int process_count) {
  const unsigned node_count = 1 + random() % 9, numa_count = 1 + random() % 4;
  Locations locations(process_count);
  for (ProcessLocation& location : locations) {
    location = {static_cast<int>(random() % node_count),
                static_cast<int>(random() % numa_count) - 1};
  }
  if (random() % 2) std::ranges::sort(locations);
  return locations;
}

Cut compute_grid_cut(const Ints& dims, bool is_periodic, const Locations& locations) {
  const Ints periods(dims.size(), is_periodic);
  return make_stencil(dims, periods).compute_cut(locations, map_grid({dims, periods}, locations));
}

// The guarantees of both mappings, for any input.
void expect_valid_mapping(const TestGraph& graph, const Locations& locations,
                          const std::function<Ints(const Locations&)>& map_processes) {
  const Ints mapping = map_processes(locations), identity = make_identity(locations.size());
  if (mapping != identity) {
    EXPECT_LT(graph.compute_cut(locations, mapping), graph.compute_cut(locations, identity));
  }
  Locations local_view = locations;
  for (ProcessLocation& location : local_view) {
    if (location.node != locations[0].node) location.numa = 0;
  }
  const Ints local_mapping = map_processes(local_view);
  for (std::size_t i = 0; i < locations.size(); ++i) {
    if (locations[i].node != locations[0].node) continue;
    EXPECT_EQ(local_mapping[i], mapping[i]);
  }
  EXPECT_EQ(map_processes(Locations(locations.size())), identity);
}

TEST(GridMapping, FindsTheBestTilesAtBothLevels) {
  EXPECT_EQ(compute_grid_cut({12, 12}, false, place_in_blocks(144, 16, 4)), Cut(48, 9 * 8));
  EXPECT_EQ(compute_grid_cut({8, 1, 8, 8}, true, place_in_blocks(512, 64, 8)), Cut(384, 8 * 48));
}

TEST(GridMapping, DoesNotDependOnThePlacement) {
  Locations locations = place_in_blocks(144, 16, 4);
  std::ranges::shuffle(locations, std::mt19937(1));
  EXPECT_EQ(compute_grid_cut({12, 12}, false, locations), Cut(48, 9 * 8));
  EXPECT_EQ(compute_grid_cut({144}, true, locations), Cut(9, 9 * 3));
}

// Squares of 28 vertices would cut 280 edges, and the identity cuts 900.
TEST(GridMapping, KeepsUnevenNodesCompact) {
  EXPECT_LT(compute_grid_cut({30, 30}, false, place_in_blocks(900, 28)).first, 340);
}

TEST(GridMapping, ScalesToAThousandNodes) {
  // Each node has a box of 4 x 4 x 8, and each of its NUMA domains half of that.
  EXPECT_EQ(compute_grid_cut({64, 64, 32}, true, place_in_blocks(131'072, 128, 2)),
            Cut(1024 * 80, 1024 * 16));
}

TEST(GridMapping, ChangesTheOrderOnlyForALowerCut) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    Ints dims, periods;
    for (unsigned count = random() % 5; count > 0; --count) {
      dims.push_back(static_cast<int>(1 + random() % 6));
      periods.push_back(static_cast<int>(random() % 2));
    }
    const int size = compute_product(dims);
    expect_valid_mapping(make_stencil(dims, periods),
                         round % 3 ? place_randomly(random, size)
                                   : place_in_blocks(size, static_cast<int>(1 + random() % 12), 2),
                         [&](const Locations& view) { return map_grid({dims, periods}, view); });
  }
}

TEST(GraphMapping, FollowsTheWeights) {
  for (const int heavy_weight : {100, INT_MAX}) {
    TestGraph graph;
    for (int vertex = 0; vertex < 60; ++vertex) {
      graph.add_edge((vertex + 1) % 60);
      graph.add_edge((vertex + 6) % 60, heavy_weight);
      graph.finish_vertex();
    }
    const Locations locations = place_in_blocks(60, 10);
    EXPECT_EQ(graph.compute_cut(locations, graph.map_processes(locations)), Cut(60, 0));
  }
}

TEST(GraphMapping, IsCloseToTheBestTiles) {
  const TestGraph graph = make_stencil({32, 32, 16}, {1, 1, 1});
  Locations locations = place_in_blocks(16'384, 120);
  std::ranges::shuffle(locations, std::mt19937(3));
  // Boxes of 4 x 4 x 8 on nodes of 128 would cut 10,240 edges.
  EXPECT_LT(graph.compute_cut(locations, graph.map_processes(locations)).first, 11'500);
}

// Among them are stars, isolated vertices, loops, parallel edges and weights of 0.
TEST(GraphMapping, ChangesTheOrderOnlyForALowerCut) {
  std::mt19937 random(4);
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const int size = static_cast<int>(1 + random() % 200);
    const unsigned degree_limit = 1 + random() % 6, target_count = round % 4 ? size : 1;
    const unsigned weight_limit = round % 3 ? 4 : INT_MAX;
    TestGraph graph;
    for (int vertex = 0; vertex < size; ++vertex) {
      for (unsigned count = random() % degree_limit; count > 0; --count) {
        const int neighbor = static_cast<int>(random() % target_count);
        graph.add_edge(neighbor, static_cast<int>(random() % weight_limit));
      }
      graph.finish_vertex();
    }
    expect_valid_mapping(graph, place_randomly(random, size),
                         [&](const Locations& view) { return graph.map_processes(view); });
  }
}

}  // namespace
}  // namespace dunlin::topo
