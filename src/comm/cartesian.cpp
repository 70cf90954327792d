// Cartesian topologies. Ranks are numbered in row-major order.
#include <algorithm>
#include <numeric>

#include "comm/constructors.hpp"
#include "comm/reordering.hpp"
#include "comm/topology.hpp"

namespace dunlin {
namespace {

int count_grid_points(const Comm& comm, std::span<const int> dims) {
  comm.check_intra();
  std::int64_t point_count = 1;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] < 1) fail(ErrorClass::dims, "dims[{}] is {}, expected at least 1", i, dims[i]);
    point_count *= dims[i];
    if (point_count > comm.get_size()) {
      fail(ErrorClass::arg, "dims describes at least {} processes, but the communicator has {}",
           point_count, comm.get_size());
    }
  }
  return static_cast<int>(point_count);
}

int compute_product(std::span<const int> dims) {
  return std::accumulate(dims.begin(), dims.end(), 1, std::multiplies());
}

int wrap_coordinate(std::int64_t coordinate, int size) {
  return static_cast<int>((coordinate % size + size) % size);
}

Ref<Comm> attach_cartesian_topology(Ref<Comm> comm, Topology grid) {
  grid.kind = TopologyKind::cartesian;
  for (int dimension = 0; dimension < std::ssize(grid.dims); ++dimension) {
    for (const int step : {-1, 1}) {
      grid.sources.push_back(get_shifted_rank(grid, comm->get_rank(), dimension, step));
    }
  }
  grid.destinations = grid.sources;
  comm->topology = std::make_shared<const Topology>(std::move(grid));
  return comm;
}

}  // namespace

Rank map_to_cartesian(const Comm& comm, std::span<const int> dims, std::span<const int> periods) {
  const int point_count = count_grid_points(comm, dims);
  return find_own_vertex(comm, point_count, topo::Grid(dims, periods));
}

Ref<Comm> create_cartesian(Comm& parent, std::span<const int> dims, std::span<const int> periods,
                           bool reorder) {
  Ref<Comm> comm = reorder && is_reordering_possible(parent)
                       ? create_reordered_comm(parent, map_to_cartesian(parent, dims, periods))
                       : create_prefix_comm(parent, count_grid_points(parent, dims));
  if (!comm) return comm;
  Topology grid;
  grid.dims.assign(dims.begin(), dims.end());
  for (const int period : periods) grid.periods.push_back(period != 0);
  return attach_cartesian_topology(std::move(comm), std::move(grid));
}

// Each rank computes the members of its subgrid locally, so no split is needed.
Ref<Comm> create_cartesian_subgrid(Comm& parent, const int* remain_dims) {
  const Topology& parent_grid = get_topology(parent, TopologyKind::cartesian);
  if (!remain_dims && !parent_grid.dims.empty()) fail(ErrorClass::arg, "remain_dims is null");
  const std::vector<int> own_coords = get_cartesian_coords(parent_grid, parent.get_rank());
  Topology grid;
  std::vector<Rank> ranks = {0};
  for (std::size_t i = 0; i < parent_grid.dims.size(); ++i) {
    if (remain_dims[i]) {
      grid.dims.push_back(parent_grid.dims[i]);
      grid.periods.push_back(parent_grid.periods[i]);
    }
    std::vector<Rank> extended_ranks;
    for (const Rank rank : ranks) {
      for (int step = 0; step < (remain_dims[i] ? parent_grid.dims[i] : 1); ++step) {
        extended_ranks.push_back(rank * parent_grid.dims[i] +
                                 (remain_dims[i] ? step : own_coords[i]));
      }
    }
    ranks = std::move(extended_ranks);
  }
  const Ref<Group> subgrid_group = parent.get_group()->include_ranks(ranks);
  return attach_cartesian_topology(create_comm(parent, *subgrid_group), std::move(grid));
}

Rank get_cartesian_rank(const Topology& grid, const int* coords) {
  if (!coords && !grid.dims.empty()) fail(ErrorClass::arg, "coords is null");
  Rank rank = 0;
  for (std::size_t i = 0; i < grid.dims.size(); ++i) {
    const int coordinate = wrap_coordinate(coords[i], grid.dims[i]);
    if (coordinate != coords[i] && !grid.periods[i]) {
      fail(ErrorClass::arg,
           "coords[{}] is {}, expected 0 to {} in a dimension that is not periodic", i, coords[i],
           grid.dims[i] - 1);
    }
    rank = rank * grid.dims[i] + coordinate;
  }
  return rank;
}

std::vector<int> get_cartesian_coords(const Topology& grid, Rank rank) {
  if (const int point_count = compute_product(grid.dims); rank < 0 || rank >= point_count) {
    fail(ErrorClass::rank, "rank is {}, expected 0 to {}", rank, point_count - 1);
  }
  std::vector<int> coords(grid.dims.size());
  for (std::size_t i = coords.size(); i-- > 0; rank /= grid.dims[i]) {
    coords[i] = rank % grid.dims[i];
  }
  return coords;
}

Rank get_shifted_rank(const Topology& grid, Rank rank, int dimension, std::int64_t displacement) {
  if (dimension < 0 || dimension >= std::ssize(grid.dims)) {
    fail(grid.dims.empty() ? ErrorClass::topology : ErrorClass::arg,
         "direction is {}, but the grid has {} dimensions", dimension, grid.dims.size());
  }
  const int stride = compute_product(std::span(grid.dims).subspan(dimension + 1));
  const int old_coordinate = rank / stride % grid.dims[dimension];
  const int new_coordinate = wrap_coordinate(old_coordinate + displacement, grid.dims[dimension]);
  return new_coordinate == old_coordinate + displacement || grid.periods[dimension]
             ? rank + (new_coordinate - old_coordinate) * stride
             : proc_null;
}

}  // namespace dunlin
