// Helper functions for the communicator, session and topology entry points.
#pragma once

#include <algorithm>
#include <span>

#include "comm/topology.hpp"

namespace dunlin::api {

// Stores as many of `values` as fit in `destination`.
inline void store_prefix(std::span<const int> values, std::span<int> destination) {
  std::copy_n(values.begin(), std::min(values.size(), destination.size()), destination.begin());
}

inline void store_prefix(std::span<const int> values, std::optional<std::span<int>> destination) {
  if (destination) store_prefix(values, *destination);
}

// Throws if `destination` is too small. `capacity_name` names the parameter that gave its size.
void store_all(std::span<const int> values, std::span<int> destination, const char* capacity_name);

// Returns the edge count of an MPI_Dist_graph_create call.
Count sum_degrees(std::span<const int> degrees);

void check_stringtag(std::string_view tag, std::size_t max_length);

Ref<Info> get_pset_info(std::string_view name);

}  // namespace dunlin::api
