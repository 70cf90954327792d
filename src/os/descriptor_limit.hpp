#pragma once

#include <cstdint>

namespace dunlin::os {

// Announces that the library may open `count` more descriptors. Once its total exceeds half of the
// soft limit, the limit is raised by that total, as far as the hard limit allows. A small job keeps
// its limit, since select(2) cannot handle descriptors from 1024.
void reserve_descriptors(std::uint64_t count);

}  // namespace dunlin::os
