#pragma once

#include <array>
#include <string_view>

#include "coll/mismatch/signature.hpp"

namespace dunlin::coll {

struct Algorithm;

// The algorithms that DUNLIN_COLL_ALGORITHM selects in place of the rule table.
class ForcedAlgorithms {
 public:
  // Parses "collective:algorithm,...". Throws an error that lists the valid names.
  static ForcedAlgorithms parse(std::string_view text);

  // Null if none is forced.
  const Algorithm* find(Kind kind) const { return algorithms_[to_index(kind)]; }

 private:
  std::array<const Algorithm*, kind_count> algorithms_{};
};

}  // namespace dunlin::coll
