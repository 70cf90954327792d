#pragma once

#include <cstdlib>

#include "datatype/buffer.hpp"
#include "memory/tuned_copy.hpp"

namespace dunlin {

// Equivalent to `copy_packed`, for buffers that may be large.
inline void copy_between_buffers(CopyTarget target, const ConstBuffer& source,
                                 const Buffer& destination, Bytes size) {
  if (size >= min_tuned_copy_bytes && source.is_contiguous() && destination.is_contiguous()) {
    const Aint distance =
        reinterpret_cast<Aint>(destination.data()) - reinterpret_cast<Aint>(source.data());
    if (static_cast<Bytes>(std::abs(distance)) >= size) {
      return copy_with_tuned_kernel(target, destination.data(), source.data(), size);
    }
  }
  copy_packed(source, destination, size);
}

// `pack` for a `destination` that this core reads next.
inline void pack_to_local(const ConstBuffer& source, Bytes offset,
                          std::span<std::byte> destination) {
  if (!source.is_contiguous()) return pack_noncontiguous(source, offset, destination);
  copy_to_local(destination.data(), source.data() + offset, destination.size());
}

}  // namespace dunlin
