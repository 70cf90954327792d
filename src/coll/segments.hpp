// The division of packed data into the segments or chunks of a pipeline.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace dunlin::coll {

// The size of one segment: about `preferred_bytes`, and a multiple of `element_size`.
constexpr Bytes get_segment_bytes(Bytes total_bytes, Bytes preferred_bytes,
                                  Bytes element_size = 1) {
  if (total_bytes <= preferred_bytes) return total_bytes;
  return std::max(element_size, preferred_bytes / element_size * element_size);
}

// Zero bytes are one empty segment.
constexpr Count count_segments(Bytes total_bytes, Bytes segment_bytes) {
  return total_bytes <= segment_bytes
             ? 1
             : static_cast<Count>(divide_round_up(total_bytes, segment_bytes));
}

// The number of bytes of a block that lie in the segment at `offset`.
constexpr Bytes clip_segment(Bytes block_bytes, Bytes offset, Bytes segment_bytes) {
  return offset < block_bytes ? std::min(segment_bytes, block_bytes - offset) : 0;
}

}  // namespace dunlin::coll
