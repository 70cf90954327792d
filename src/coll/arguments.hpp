#pragma once

#include <optional>

#include "coll/collectives.hpp"

namespace dunlin::coll {

// The arguments of any collective. Those that a collective lacks keep their defaults.
struct Arguments {
  ConstBuffer input{};
  Buffer output{};
  Blocks input_blocks{};
  Blocks output_blocks{};
  std::optional<Reduction> reduction{};
  Rank root = all_ranks;
  // The size of the data, or of the largest block, if all ranks know it.
  Bytes bytes = 0;
  bool is_in_place = false;  // set for alltoall and alltoallv only
  Neighborhood edges{};
};

inline Arguments make_bcast_arguments(const Buffer& data, Rank root) {
  return {.output = data, .root = root, .bytes = data.size()};
}

inline Arguments make_reduction_arguments(const ConstBuffer& input, const Buffer& output,
                                          const Reduction& reduction, Rank root = all_ranks) {
  return {.input = input,
          .output = output,
          .reduction = reduction,
          .root = root,
          .bytes = input.size()};
}

}  // namespace dunlin::coll
