#include "topo/grid_partition.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <ranges>

namespace dunlin::topo {
namespace {

// One dimension of a bounding box.
struct BoxSide {
  Grid::Dimension dimension;
  int first;
  int length;

  bool is_ring() const { return dimension.is_periodic && length == dimension.size; }
};

std::vector<BoxSide> find_bounding_box(const Grid& grid, std::span<const int> vertices) {
  std::vector<BoxSide> box;
  for (const Grid::Dimension& dimension : grid.dimensions) {
    const auto [first, last] =
        std::ranges::minmax(vertices | std::views::transform([&](int vertex) {
                              return dimension.get_coordinate(vertex);
                            }));
    box.push_back({dimension, first, last - first + 1});
  }
  return box;
}

struct Tiling {
  std::int64_t cut = INT64_MAX;   // the maximum if there is no tiling
  std::vector<int> tile_lengths;  // by side
};

// Tries every tile of `tile_volume` whose lengths divide those of `sides`. There are at most
// `box_volume` of them.
Tiling find_best_tiling(std::span<const BoxSide> sides, std::int64_t box_volume, int tile_volume) {
  if (sides.empty()) return tile_volume == 1 ? Tiling{.cut = 0} : Tiling();
  const BoxSide& side = sides.back();
  Tiling best;
  for (int length = std::gcd(side.length, tile_volume); length > 0; --length) {
    if (side.length % length != 0 || tile_volume % length != 0) continue;
    Tiling tiling =
        find_best_tiling(sides.first(sides.size() - 1), box_volume, tile_volume / length);
    if (tiling.cut == INT64_MAX) continue;
    const int slab_count = side.length / length;
    const int plane_count = side.is_ring() && slab_count > 1 ? slab_count : slab_count - 1;
    tiling.cut += plane_count * (box_volume / side.length);
    tiling.tile_lengths.push_back(length);
    if (tiling.cut < best.cut) best = std::move(tiling);
  }
  return best;
}

// The number of slabs along each side, for at least `part_count` cells that are close to cubes.
std::vector<int> count_slabs(std::span<const BoxSide> box, std::int64_t part_count) {
  std::vector<int> slab_counts(box.size(), 1);
  // The first cut of a ring takes two planes.
  const auto get_divisor = [&](std::size_t side) -> std::int64_t {
    return slab_counts[side] == 1 && box[side].is_ring() ? 2 : slab_counts[side];
  };
  for (std::int64_t cell_count = 1; cell_count < part_count;) {
    std::size_t longest = box.size();
    for (std::size_t side = 0; side < box.size(); ++side) {
      if (slab_counts[side] == box[side].length) continue;
      if (longest == box.size() ||
          box[side].length * get_divisor(longest) > box[longest].length * get_divisor(side)) {
        longest = side;
      }
    }
    cell_count += cell_count / slab_counts[longest]++;
  }
  return slab_counts;
}

}  // namespace

Grid::Grid(std::span<const int> sizes, std::span<const int> periods) {
  int stride = std::ranges::fold_left(sizes, 1, std::multiplies());
  for (const auto [size, period] : std::views::zip(sizes, periods)) {
    stride /= size;
    if (size > 1) dimensions.push_back({size, stride, period != 0});
  }
}

void partition_into_tiles(const Grid& grid, std::span<int> vertices,
                          std::span<const int> part_sizes) {
  const std::vector<BoxSide> box = find_bounding_box(grid, vertices);
  const int box_volume =
      std::ranges::fold_left(box | std::views::transform(&BoxSide::length), 1, std::multiplies());
  const int tile_volume = part_sizes.front();
  if (box_volume != std::ssize(vertices) ||
      std::ranges::count(part_sizes, tile_volume) != std::ssize(part_sizes)) {
    return;
  }
  // A tiling exists, since `tile_volume` divides `box_volume`.
  const Tiling tiling = find_best_tiling(box, box_volume, tile_volume);
  std::vector<int> vertex_counts(part_sizes.size());  // by tile
  for (const int vertex : std::vector(std::from_range, vertices)) {
    int tile = 0;
    for (const auto [side, length] : std::views::zip(box, tiling.tile_lengths)) {
      tile = tile * (side.length / length) +
             (side.dimension.get_coordinate(vertex) - side.first) / length;
    }
    vertices[tile * tile_volume + vertex_counts[tile]++] = vertex;
  }
}

// Each step splits the side with the most slabs at a slab boundary, so that 9 parts of a square
// become 3 and 6, not 4 and 5.
void partition_by_coordinates(const Grid& grid, std::span<int> vertices,
                              std::span<const int> part_sizes) {
  const std::int64_t part_count = std::ssize(part_sizes);
  if (part_count == 1) return;
  const std::vector<BoxSide> box = find_bounding_box(grid, vertices);
  const std::vector<int> slab_counts = count_slabs(box, part_count);
  const auto max_count = std::ranges::max_element(slab_counts);
  const Grid::Dimension& dimension = box[max_count - slab_counts.begin()].dimension;
  const std::int64_t half_count = *max_count / 2;
  const auto lower_sizes = part_sizes.first((part_count * half_count + half_count) / *max_count);
  const int lower_size = std::ranges::fold_left(lower_sizes, 0, std::plus());
  std::ranges::nth_element(vertices, vertices.begin() + lower_size, {}, [&](int vertex) {
    return std::int64_t{dimension.get_coordinate(vertex)} << 32 | vertex;
  });
  partition_by_coordinates(grid, vertices.first(lower_size), lower_sizes);
  partition_by_coordinates(grid, vertices.subspan(lower_size),
                           part_sizes.subspan(lower_sizes.size()));
}

}  // namespace dunlin::topo
