// The tuned constants of the per-thread memory pool.
#pragma once

#include "base/types.hpp"

namespace dunlin::pool_tuning {

// Small blocks are cached in size classes of this width, up to a number of blocks in each.
constexpr Bytes size_class_bytes = 64;
constexpr Bytes max_small_block_bytes = 2_KiB;
#ifdef __SANITIZE_ADDRESS__
constexpr int max_cached_block_count = 0;  // lets AddressSanitizer detect use after free
#else
constexpr int max_cached_block_count = 128;
#endif

// Large blocks are cached in power-of-two size classes, up to a total size. malloc would return
// their pages to the kernel, and the next message would fault them in again. A block can hold a
// collective's segment, or the largest eager message with its header.
constexpr Bytes max_cached_block_bytes = 4_MiB;
constexpr Bytes max_cached_bytes = 8_MiB;

}  // namespace dunlin::pool_tuning
