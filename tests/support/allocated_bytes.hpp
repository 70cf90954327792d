#pragma once

#include <malloc.h>

#include <cstdint>

namespace dunlin::test {

// What malloc has in use. It does not count the allocations of a sanitizer.
inline std::int64_t get_allocated_bytes() {
  const struct mallinfo2 usage = mallinfo2();
  return static_cast<std::int64_t>(usage.uordblks + usage.hblkhd);
}

}  // namespace dunlin::test
