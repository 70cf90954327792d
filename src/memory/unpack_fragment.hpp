// Unpacking the fragments of a large message, which another core has written.
#pragma once

#include "datatype/buffer.hpp"
#include "memory/tuning.hpp"

namespace dunlin {

enum class StoreMode : std::uint8_t {
  by_size,       // non-temporal if the destination exceeds the last-level cache
  non_temporal,  // wherever the destination is contiguous
};

bool exceeds_last_level_cache(Bytes size);
void unpack_large(const Buffer& destination, Bytes offset, std::span<const std::byte> fragment,
                  StoreMode store_mode);

// Equivalent to `unpack`.
[[gnu::always_inline]] inline void unpack_fragment(const Buffer& destination, Bytes offset,
                                                   std::span<const std::byte> fragment,
                                                   StoreMode store_mode = StoreMode::by_size) {
  if (!destination.is_contiguous() || fragment.size() >= min_tuned_copy_bytes) [[unlikely]] {
    return unpack_large(destination, offset, fragment, store_mode);
  }
  copy_bytes(destination.data() + offset, fragment.data(), fragment.size());
}

}  // namespace dunlin
