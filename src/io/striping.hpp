#pragma once

#include "base/types.hpp"

namespace dunlin::io {

// The round-robin distribution of a file over storage targets. A field is 0 if it is unknown, or in
// a request, to select the file system's default.
struct Striping {
  Bytes stripe_bytes = 0;
  std::int64_t stripe_count = 0;  // the number of targets

  bool operator==(const Striping&) const = default;
};

}  // namespace dunlin::io
