#include "topo/rank_mapping.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <ranges>

namespace dunlin::topo {
namespace {

// A partition is a list of vertices, in which consecutive ranges of `part_sizes` are the parts.
using Partitioner = std::function<void(std::span<int> vertices, std::span<const int> part_sizes)>;

template <class Visitor>
void visit_parts(std::span<int> vertices, std::span<const int> part_sizes, Visitor visit_part) {
  for (const int size : part_sizes) {
    visit_part(vertices.first(size));
    vertices = vertices.subspan(size);
  }
}

// The lengths of the runs of `processes` with the same `field`.
std::vector<int> count_runs(std::span<const int> processes,
                            std::span<const ProcessLocation> locations,
                            int ProcessLocation::* field) {
  const auto is_same_run = [&](int a, int b) { return locations[a].*field == locations[b].*field; };
  std::vector<int> lengths;
  for (const auto run : processes | std::views::chunk_by(is_same_run)) {
    lengths.push_back(static_cast<int>(run.size()));
  }
  return lengths;
}

template <class Edges>
class PartitionSelector {
 public:
  PartitionSelector(const Edges& edges, std::size_t vertex_count,
                    std::span<const Partitioner> partitioners)
      : edges_(edges), partitioners_(partitioners), part_by_vertex_(vertex_count, no_part) {}

  // Replaces the partition by that of a partitioner, if one has a lower cut.
  void improve_partition(std::span<int> vertices, std::span<const int> part_sizes) {
    if (part_sizes.size() == 1 || part_sizes.size() == vertices.size()) return;
    std::int64_t best_cut = compute_cut(vertices, part_sizes);
    for (const Partitioner& partition_vertices : partitioners_) {
      if (best_cut == 0) return;
      std::vector<int> candidate(std::from_range, vertices);
      std::ranges::sort(candidate);  // the result must depend only on the set
      partition_vertices(candidate, part_sizes);
      const std::int64_t cut = compute_cut(candidate, part_sizes);
      if (cut >= best_cut) continue;
      best_cut = cut;
      visit_parts(candidate, part_sizes, [](std::span<int> part) { std::ranges::sort(part); });
      std::ranges::copy(candidate, vertices.begin());
    }
  }

 private:
  static constexpr int no_part = -1;

  // The weight of the edges between two parts. Edges that leave `vertices` do not count.
  std::int64_t compute_cut(std::span<int> vertices, std::span<const int> part_sizes) {
    visit_parts(vertices, part_sizes, [&](std::span<int> part) {
      for (const int vertex : part) part_by_vertex_[vertex] = part.front();
    });
    std::int64_t cut = 0;
    for (const int vertex : vertices) {
      edges_.visit_edges(vertex, [&](int neighbor, int weight) {
        const int part = part_by_vertex_[neighbor];
        if (part != no_part && part != part_by_vertex_[vertex]) cut += weight;
      });
    }
    for (const int vertex : vertices) part_by_vertex_[vertex] = no_part;
    return cut;
  }

  const Edges& edges_;
  std::span<const Partitioner> partitioners_;
  std::vector<int> part_by_vertex_;
};

template <class Edges>
std::vector<int> map_vertices(const Edges& edges, std::span<const ProcessLocation> locations,
                              std::initializer_list<Partitioner> partitioners) {
  std::vector<int> processes(locations.size());
  std::ranges::iota(processes, 0);
  std::ranges::stable_sort(processes, {}, [&](int process) { return locations[process]; });
  std::vector<int> vertices = processes;  // indexed like `processes`

  PartitionSelector selector(edges, locations.size(), partitioners);
  const std::vector<int> node_sizes = count_runs(processes, locations, &ProcessLocation::node);
  selector.improve_partition(vertices, node_sizes);
  visit_parts(vertices, node_sizes, [&](std::span<int> node_vertices) {
    const auto node_processes =
        std::span(processes).subspan(node_vertices.data() - vertices.data(), node_vertices.size());
    selector.improve_partition(node_vertices,
                               count_runs(node_processes, locations, &ProcessLocation::numa));
  });

  std::vector<int> vertex_by_process(locations.size());
  for (const auto [process, vertex] : std::views::zip(processes, vertices)) {
    vertex_by_process[process] = vertex;
  }
  return vertex_by_process;
}

}  // namespace

std::vector<int> map_grid(const Grid& grid, std::span<const ProcessLocation> locations) {
  return map_vertices(grid, locations,
                      {std::bind_front(partition_into_tiles, std::cref(grid)),
                       std::bind_front(partition_by_coordinates, std::cref(grid))});
}

std::vector<int> map_graph(const DirectedGraph& graph, std::span<const ProcessLocation> locations) {
  GraphPartitioner partitioner(graph);
  return map_vertices(graph, locations,
                      {std::bind_front(&GraphPartitioner::partition_vertices, &partitioner)});
}

}  // namespace dunlin::topo
