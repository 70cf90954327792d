#pragma once

#include <algorithm>
#include <cstddef>

namespace dunlin {

// The half-open interval [begin, end) of byte offsets or indexes.
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool empty() const { return begin >= end; }
  // Requires begin <= end, which does not hold for the intersection of disjoint ranges.
  std::size_t size() const { return end - begin; }
  Range intersect(const Range& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

}  // namespace dunlin
