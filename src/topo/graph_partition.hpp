// Partitions of a set of vertices of any graph, by multilevel recursive bisection.
#pragma once

#include <span>
#include <vector>

namespace dunlin::topo {

// As MPI_Graph_create takes it: the edges from vertex v end at position `index[v]`.
struct DirectedGraph {
  std::span<const int> index;
  std::span<const int> neighbors;
  std::span<const int> weights;  // empty if all are 1

  // Calls `visit_edge(neighbor, weight)` for each edge from `vertex`.
  template <class Visitor>
  void visit_edges(int vertex, Visitor visit_edge) const {
    for (int edge = vertex > 0 ? index[vertex - 1] : 0; edge < index[vertex]; ++edge) {
      visit_edge(neighbors[edge], weights.empty() ? 1 : weights[edge]);
    }
  }
};

// Each edge is listed at both its ends. The sum of all edge weights fits in an int.
struct UndirectedGraph {
  struct Edge {
    int neighbor;
    int weight;
  };

  int get_vertex_count() const { return static_cast<int>(vertex_weights.size()); }
  std::span<const Edge> get_edges(int vertex) const {
    return {edges.begin() + first_edges[vertex], edges.begin() + first_edges[vertex + 1]};
  }

  std::vector<int> vertex_weights;
  std::vector<int> first_edges = {0};  // by vertex, and then the edge count
  std::vector<Edge> edges;
};

class GraphPartitioner {
 public:
  // `graph` has at most `tuning::max_mapped_edge_count` edges.
  explicit GraphPartitioner(const DirectedGraph& graph);

  // Permutes `vertices`, so that consecutive ranges of `part_sizes` are the parts. Cost: about
  // O(their edges * log(parts)).
  void partition_vertices(std::span<int> vertices, std::span<const int> part_sizes);

 private:
  UndirectedGraph graph_;
  std::vector<int> subgraph_vertices_;  // by vertex; -1 between uses
};

}  // namespace dunlin::topo
