// Partitions of a set of vertices of a Cartesian grid.
#pragma once

#include <span>
#include <vector>

namespace dunlin::topo {

// Vertices are numbered in row-major order.
struct Grid {
  struct Dimension {
    int size;
    int stride;
    bool is_periodic;

    int get_coordinate(int vertex) const { return vertex / stride % size; }
  };

  Grid(std::span<const int> sizes, std::span<const int> periods);

  // Calls `visit_edge(neighbor, weight)` for the upper neighbor in each dimension.
  template <class Visitor>
  void visit_edges(int vertex, Visitor visit_edge) const {
    for (const Dimension& dimension : dimensions) {
      if (dimension.get_coordinate(vertex) + 1 < dimension.size) {
        visit_edge(vertex + dimension.stride, 1);
      } else if (dimension.is_periodic) {
        visit_edge(vertex - (dimension.size - 1) * dimension.stride, 1);
      }
    }
  }

  std::vector<Dimension> dimensions;  // without those of size 1
};

// Both permute `vertices`, so that consecutive ranges of `part_sizes` are the parts.

// The equal boxes with the lowest cut. It changes nothing unless `vertices` is a box and all parts
// have the same size.
void partition_into_tiles(const Grid& grid, std::span<int> vertices,
                          std::span<const int> part_sizes);
// Recursive coordinate bisection, for any set and sizes. Cost: O(vertices * log(parts)).
void partition_by_coordinates(const Grid& grid, std::span<int> vertices,
                              std::span<const int> part_sizes);

}  // namespace dunlin::topo
