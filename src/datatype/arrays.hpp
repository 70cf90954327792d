// The type maps of parts of multidimensional arrays. Every span has one entry per dimension.
#pragma once

#include "datatype/contents.hpp"
#include "datatype/type_map.hpp"

namespace dunlin {

struct Subarray {
  std::span<const Count> sizes;
  std::span<const Count> subsizes;
  std::span<const Count> starts;
};

struct Darray {
  Count process_count;
  Count rank;
  std::span<const Count> sizes;
  std::span<const Count> distributions;
  std::span<const Count> block_lengths;  // `undefined` selects the default
  std::span<const Count> grid;
};

TypeMap make_subarray_map(const Subarray& array, Order order, TypeMap element);
TypeMap make_darray_map(const Darray& array, Order order, TypeMap element);

}  // namespace dunlin
