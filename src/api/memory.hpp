#pragma once

#include "base/types.hpp"
#include "comm/info.hpp"

namespace dunlin::api {

// From the shared heap, so that the other ranks of the node reach it with loads and stores.
void* allocate_memory(Aint size, const Info* info);
void free_memory(void* base);

}  // namespace dunlin::api
