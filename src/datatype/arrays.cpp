#include "datatype/arrays.hpp"

#include <algorithm>

#include "base/checked_arithmetic.hpp"

namespace dunlin {
namespace {

// Builds the map from the fastest-varying dimension outwards. `select_rows(dimension, row,
// row_extent)` returns the selected part of a sequence of rows that are `row_extent` bytes apart.
template <class SelectRows>
TypeMap build_array_map(std::span<const Count> sizes, Order order, TypeMap map,
                        SelectRows select_rows) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t dimension = order == Order::fortran ? i : sizes.size() - 1 - i;
    if (sizes[dimension] < 0) {
      fail(ErrorClass::arg, "dimension {} has size {}, which must not be negative", dimension,
           sizes[dimension]);
    }
    const Aint row_extent = map.get_extent();
    const Aint total_extent = checked_multiply(sizes[dimension], row_extent, "the array's extent");
    map = resize_map(select_rows(dimension, map, row_extent), 0, total_extent);
  }
  return map;
}

// The length of the blocks in which `dimension` is distributed.
Count get_block_length(const Darray& array, std::size_t dimension) {
  const Count darg = array.block_lengths[dimension];
  const Count even_block_length =
      std::max<Count>(divide_round_up(array.sizes[dimension], array.grid[dimension]), 1);
  const auto distribution = static_cast<Distribution>(array.distributions[dimension]);
  if (distribution == Distribution::none) {
    if (array.grid[dimension] != 1) {
      fail(ErrorClass::arg, "array_of_psizes[{}] is {}, but must be 1 for MPI_DISTRIBUTE_NONE",
           dimension, array.grid[dimension]);
    }
    return even_block_length;
  }
  const Count min_block_length = distribution == Distribution::block ? even_block_length : 1;
  if (darg == undefined) return min_block_length;
  if (darg < min_block_length) {
    fail(ErrorClass::arg, "array_of_dargs[{}] is {}, but must be at least {}", dimension, darg,
         min_block_length);
  }
  return darg;
}

// The process grid is in row-major order, regardless of the array's order.
std::vector<Count> compute_grid_coordinates(const Darray& array) {
  if (array.rank < 0 || array.rank >= array.process_count) {
    fail(ErrorClass::arg, "rank is {}, but must be in 0..{}", array.rank, array.process_count - 1);
  }
  std::vector<Count> coordinates(array.grid.size());
  Count grid_size = 1;
  for (std::size_t dimension = coordinates.size(); dimension-- > 0;) {
    if (array.grid[dimension] < 1) {
      fail(ErrorClass::arg, "array_of_psizes[{}] is {}, but must be positive", dimension,
           array.grid[dimension]);
    }
    coordinates[dimension] = array.rank / grid_size % array.grid[dimension];
    grid_size = checked_multiply(grid_size, array.grid[dimension], "the size of the process grid");
  }
  if (grid_size != array.process_count) {
    fail(ErrorClass::arg, "array_of_psizes defines a grid of {} processes, but size is {}",
         grid_size, array.process_count);
  }
  return coordinates;
}

}  // namespace

TypeMap make_subarray_map(const Subarray& array, Order order, TypeMap element) {
  const auto select_rows = [&](std::size_t dimension, const TypeMap& row, Aint row_extent) {
    const Count size = array.sizes[dimension];
    const Count subsize = array.subsizes[dimension];
    const Count start = array.starts[dimension];
    if (subsize < 0 || subsize > size || start < 0 || start > size - subsize) {
      fail(ErrorClass::arg, "in dimension {}, subsize {} at start {} does not fit in size {}",
           dimension, subsize, start, size);
    }
    return shift_map(repeat_map(row, subsize, row_extent), start * row_extent);
  };
  return build_array_map(array.sizes, order, std::move(element), select_rows);
}

// All three distributions are block-cyclic, and differ only in the block length.
TypeMap make_darray_map(const Darray& array, Order order, TypeMap element) {
  const std::vector<Count> coordinates = compute_grid_coordinates(array);
  const auto select_rows = [&](std::size_t dimension, const TypeMap& row, Aint row_extent) {
    const Count size = array.sizes[dimension];
    const Count block = get_block_length(array, dimension);
    const Count dimension_process_count = array.grid[dimension];
    const Count full_block_count = size / block;
    const Count own_block_count =
        full_block_count / dimension_process_count +
        (coordinates[dimension] < full_block_count % dimension_process_count);
    TypeMapBuilder builder;
    if (own_block_count) {
      const Aint cycle_stride =
          own_block_count > 1 ? dimension_process_count * block * row_extent : 0;
      builder.add(
          shift_map(repeat_map(repeat_map(row, block, row_extent), own_block_count, cycle_stride),
                    coordinates[dimension] * block * row_extent));
    }
    if (coordinates[dimension] == full_block_count % dimension_process_count) {
      builder.add(shift_map(repeat_map(row, size % block, row_extent),
                            full_block_count * block * row_extent));
    }
    TypeMap map = builder.finish();
    map.element = row.element;
    return map;
  };
  return build_array_map(array.sizes, order, std::move(element), select_rows);
}

}  // namespace dunlin
