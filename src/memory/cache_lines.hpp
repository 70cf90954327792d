// Operations on cache lines that other cores may hold.
#pragma once

#include <cstdint>

#include "base/copy.hpp"
#include "base/types.hpp"

namespace dunlin {

// The asm statement keeps the compiler from deleting a loop that contains only prefetches.
inline void prefetch_for_read(const void* line) {
  __builtin_prefetch(line);
  asm volatile("");
}

// Requests exclusive ownership of a cache line.
inline void prefetch_for_write(const std::byte* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
  asm volatile("");
#endif
}

inline Bytes get_cache_line_offset(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % cache_line_bytes;
}

// 0 at the start of a line.
inline Bytes get_bytes_to_next_line(const void* address) {
  return (cache_line_bytes - get_cache_line_offset(address)) % cache_line_bytes;
}

// Copies at least `cache_line_bytes`. Ordinary stores fetch the old contents of a line, a few lines
// at a time, which on some CPUs is four times slower across dies than these full-line writes.
inline void copy_full_lines(std::byte* destination, const std::byte* source, Bytes size) {
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  const Bytes head = get_bytes_to_next_line(destination);
  const Bytes tail = (size - head) % cache_line_bytes;
  if (head) prefetch_for_write(destination);
  if (tail) prefetch_for_write(destination + size - 1);
  std::byte* out = destination + head;
  const std::byte* in = source + head;
  Bytes middle = size - head - tail;
  asm volatile("rep movsb" : "+D"(out), "+S"(in), "+c"(middle) : : "memory");
  copy_bytes(destination, source, head);
  copy_bytes(out, in, tail);
#else
  std::memcpy(destination, source, size);
#endif
}

}  // namespace dunlin
