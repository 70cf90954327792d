#pragma once

#include <algorithm>

#include "coll/call.hpp"

namespace dunlin::coll::p2p {

// This rank's subtree in a binomial tree: a contiguous range of ranks relative to the root.
struct Subtree {
  int relative_rank;
  int size;

  Subtree(const CollectiveCall& call, Rank root)
      : relative_rank(call.get_rank_before(root)), size(call.size() - relative_rank) {
    if (relative_rank != 0) size = std::min(size, relative_rank & -relative_rank);
  }
  int get_parent_distance() const { return relative_rank & -relative_rank; }
  // The blocks of the child at `distance`.
  Buffer get_child_blocks(std::byte* blocks, int distance, Bytes block_bytes) const {
    return make_byte_buffer(blocks + distance * block_bytes,
                            std::min(distance, size - distance) * block_bytes);
  }
};

}  // namespace dunlin::coll::p2p
