#include "topo/graph_partition.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <ranges>

#include "topo/graph_bisection.hpp"
#include "topo/tuning.hpp"

namespace dunlin::topo {
namespace {

constexpr int no_vertex = -1;

// The one or two vertices that become one vertex of a contracted graph.
struct VertexPair {
  int first;
  int second = no_vertex;
};

// Edges may be parallel. Weights are scaled down so that their sum fits in an int.
UndirectedGraph make_undirected(const DirectedGraph& directed) {
  constexpr std::int64_t max_weight_sum = 1 << 28;
  const std::int64_t divisor =
      std::ranges::fold_left(directed.weights, std::int64_t{0}, std::plus()) / max_weight_sum + 1;
  const int vertex_count = static_cast<int>(directed.index.size());
  const auto visit_both_directions = [&](auto visit_edge) {
    for (int vertex = 0; vertex < vertex_count; ++vertex) {
      directed.visit_edges(vertex, [&](int neighbor, int weight) {
        if (neighbor == vertex || weight == 0) return;
        const int scaled_weight = static_cast<int>((weight + divisor - 1) / divisor);
        visit_edge(vertex, UndirectedGraph::Edge{neighbor, scaled_weight});
        visit_edge(neighbor, UndirectedGraph::Edge{vertex, scaled_weight});
      });
    }
  };
  UndirectedGraph graph{.vertex_weights = std::vector(vertex_count, 1),
                        .first_edges = std::vector(vertex_count + 1, 0)};
  visit_both_directions([&](int vertex, auto /*edge*/) { ++graph.first_edges[vertex]; });
  std::partial_sum(graph.first_edges.begin(), graph.first_edges.end(), graph.first_edges.begin());
  graph.edges.resize(graph.first_edges.back());
  visit_both_directions(
      [&](int vertex, auto edge) { graph.edges[--graph.first_edges[vertex]] = edge; });
  return graph;
}

// Vertex i of the result is `pairs[i]`, and parallel edges are merged. `new_vertices` is the
// inverse of `pairs`, with `no_vertex` for a vertex that is dropped.
UndirectedGraph contract_graph(const UndirectedGraph& graph, std::span<const VertexPair> pairs,
                               std::span<const int> new_vertices) {
  UndirectedGraph contracted;
  std::vector<int> last_edges(pairs.size(), -1);  // by neighbor: the index of the last edge to it
  for (const VertexPair pair : pairs) {
    int& vertex_weight = contracted.vertex_weights.emplace_back(0);
    for (const int vertex : {pair.first, pair.second}) {
      if (vertex == no_vertex) continue;
      vertex_weight += graph.vertex_weights[vertex];
      for (const auto [neighbor, weight] : graph.get_edges(vertex)) {
        const int new_neighbor = new_vertices[neighbor];
        if (new_neighbor == no_vertex || new_neighbor == new_vertices[vertex]) continue;
        if (last_edges[new_neighbor] < contracted.first_edges.back()) {
          last_edges[new_neighbor] = static_cast<int>(contracted.edges.size());
          contracted.edges.push_back({new_neighbor, 0});
        }
        contracted.edges[last_edges[new_neighbor]].weight += weight;
      }
    }
    contracted.first_edges.push_back(static_cast<int>(contracted.edges.size()));
  }
  return contracted;
}

// Pairs each vertex with the unmatched neighbor that has the heaviest edge for its vertex weight.
std::vector<VertexPair> match_heavy_edges(const UndirectedGraph& graph,
                                          std::span<int> new_vertices) {
  const int max_pair_weight = std::ranges::fold_left(graph.vertex_weights, 0, std::plus()) /
                              (tuning::coarsest_vertex_count / 2);
  std::vector<VertexPair> pairs;
  for (int vertex = 0; vertex < graph.get_vertex_count(); ++vertex) {
    if (new_vertices[vertex] != no_vertex) continue;
    VertexPair pair{vertex};
    std::int64_t best_edge_weight = 0;
    std::int64_t best_vertex_weight = 1;
    for (const auto [neighbor, weight] : graph.get_edges(vertex)) {
      const int vertex_weight = graph.vertex_weights[neighbor];
      if (new_vertices[neighbor] == no_vertex &&
          graph.vertex_weights[vertex] + vertex_weight <= max_pair_weight &&
          weight * best_vertex_weight > best_edge_weight * vertex_weight) {
        pair.second = neighbor;
        best_edge_weight = weight;
        best_vertex_weight = vertex_weight;
      }
    }
    new_vertices[vertex] = static_cast<int>(pairs.size());
    if (pair.second != no_vertex) new_vertices[pair.second] = new_vertices[vertex];
    pairs.push_back(pair);
  }
  return pairs;
}

Sides bisect_graph(const UndirectedGraph& graph, int target_weight) {
  const std::size_t vertex_count = graph.get_vertex_count();
  if (vertex_count <= tuning::coarsest_vertex_count) return grow_bisection(graph, target_weight);
  std::vector<int> new_vertices(vertex_count, no_vertex);
  const std::vector<VertexPair> pairs = match_heavy_edges(graph, new_vertices);
  // A star, for example, hardly shrinks.
  if (8 * pairs.size() > 7 * vertex_count) return grow_bisection(graph, target_weight);
  const Sides coarse_sides =
      bisect_graph(contract_graph(graph, pairs, new_vertices), target_weight);
  Sides sides;
  for (const int new_vertex : new_vertices) sides.push_back(coarse_sides[new_vertex]);
  refine_bisection(graph, target_weight, sides);
  return sides;
}

// `new_vertices` holds only `no_vertex`, before and after.
UndirectedGraph extract_subgraph(const UndirectedGraph& graph, std::span<const int> vertices,
                                 std::span<int> new_vertices) {
  std::vector<VertexPair> pairs;
  for (const int vertex : vertices) {
    new_vertices[vertex] = static_cast<int>(pairs.size());
    pairs.push_back({vertex});
  }
  UndirectedGraph subgraph = contract_graph(graph, pairs, new_vertices);
  for (const int vertex : vertices) new_vertices[vertex] = no_vertex;
  return subgraph;
}

}  // namespace

GraphPartitioner::GraphPartitioner(const DirectedGraph& graph)
    : subgraph_vertices_(graph.index.size(), no_vertex) {
  std::vector<int> vertices(graph.index.size());
  std::ranges::iota(vertices, 0);
  graph_ = extract_subgraph(make_undirected(graph), vertices, subgraph_vertices_);
}

void GraphPartitioner::partition_vertices(std::span<int> vertices,
                                          std::span<const int> part_sizes) {
  if (part_sizes.size() == 1) return;
  const auto lower_sizes = part_sizes.first(part_sizes.size() / 2);
  const int lower_size = std::ranges::fold_left(lower_sizes, 0, std::plus());
  const Sides sides =
      bisect_graph(extract_subgraph(graph_, vertices, subgraph_vertices_), lower_size);
  std::array positions{0, lower_size};  // by side
  for (const auto [vertex, side] : std::views::zip(std::vector(std::from_range, vertices), sides)) {
    vertices[positions[side]++] = vertex;
  }
  partition_vertices(vertices.first(lower_size), lower_sizes);
  partition_vertices(vertices.subspan(lower_size), part_sizes.subspan(lower_sizes.size()));
}

}  // namespace dunlin::topo
