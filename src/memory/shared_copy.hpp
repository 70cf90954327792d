// Copies into memory that another core has read before, and will read again.
#pragma once

#include <span>

#include "datatype/buffer.hpp"
#include "memory/cache_lines.hpp"
#include "memory/tuned_copy.hpp"

namespace dunlin {

// Fastest if `destination` and `size` are multiples of the cache line size.
inline void copy_to_shared(std::byte* destination, const std::byte* source, Bytes size,
                           CopyTarget target = CopyTarget::shared) {
  if (size >= min_tuned_copy_bytes)
    return copy_with_tuned_kernel(target, destination, source, size);
  if (size < min_full_line_copy_bytes || target != CopyTarget::shared)
    return copy_bytes(destination, source, size);
  copy_full_lines(destination, source, size);
}

void pack_noncontiguous_to_shared(const ConstBuffer& source, Bytes offset,
                                  std::span<std::byte> destination);

// `pack` for a `destination` in shared memory.
inline void pack_to_shared(const ConstBuffer& source, Bytes offset,
                           std::span<std::byte> destination,
                           CopyTarget target = CopyTarget::shared) {
  if (!source.is_contiguous()) [[unlikely]] {
    return (target == CopyTarget::shared ? pack_noncontiguous_to_shared : pack_noncontiguous)(
        source, offset, destination);
  }
  copy_to_shared(destination.data(), source.data() + offset, destination.size(), target);
}

}  // namespace dunlin
