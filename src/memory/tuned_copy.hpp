// Large contiguous copies, each by the kernel that this thread has measured to be fastest.
#pragma once

#include "base/copy.hpp"
#include "memory/tuning.hpp"

namespace dunlin {

enum class CopyTarget {
  local,    // this core reads the destination next
  adopted,  // another core does, and this one has just read it
  shared,   // another core does, and it may be in the cache of that one
};
constexpr int copy_target_count = 3;

// `size` must be at least `min_tuned_copy_bytes`. The ranges must not overlap.
void copy_with_tuned_kernel(CopyTarget target, std::byte* destination, const std::byte* source,
                            Bytes size);
// For a destination that cannot stay in the caches. `size` must be at least `cache_line_bytes`.
void copy_non_temporal(std::byte* destination, const std::byte* source, Bytes size);

inline void copy_to_local(std::byte* destination, const std::byte* source, Bytes size) {
  if (size < min_tuned_copy_bytes) return copy_bytes(destination, source, size);
  copy_with_tuned_kernel(CopyTarget::local, destination, source, size);
}

}  // namespace dunlin
