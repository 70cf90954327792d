#pragma once

#include "base/types.hpp"

namespace dunlin {

// The outcome of an operation. The default value is the standard's empty status.
struct Status {
  Rank source = any_source;
  Tag tag = any_tag;
  Bytes bytes = 0;  // transferred
  bool cancelled = false;
};

}  // namespace dunlin
