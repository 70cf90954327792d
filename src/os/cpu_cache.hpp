// Cache sizes, without the cost of loading the hwloc topology.
#pragma once

#include "base/types.hpp"

namespace dunlin::os {

// The size of one L3 cache, or 32 MiB if unknown.
Bytes get_last_level_cache_bytes();

}  // namespace dunlin::os
