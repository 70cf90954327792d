#pragma once

#include <cstring>
#include <span>

#include "base/types.hpp"

namespace dunlin {

// memcpy, inlined for up to 32 bytes. The pointers may be null when `size` is 0.
inline void copy_bytes(void* destination, const void* source, Bytes size) {
  auto* out = static_cast<std::byte*>(destination);
  const auto* in = static_cast<const std::byte*>(source);
  const auto copy_overlapping = [&](auto width) {
    std::memcpy(out, in, width);
    std::memcpy(out + size - width, in + size - width, width);
  };
  if (size - 8 <= 8) return copy_overlapping(std::integral_constant<Bytes, 8>{});
  if (size > 32) return void(std::memcpy(out, in, size));
  if (size > 16) return copy_overlapping(std::integral_constant<Bytes, 16>{});
  if (size >= 4) return copy_overlapping(std::integral_constant<Bytes, 4>{});
  for (Bytes i = 0; i < size; ++i) out[i] = in[i];
}

template <class T>
std::span<const std::byte> as_byte_span(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace dunlin
