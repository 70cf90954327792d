#pragma once

#include <cstdint>
#include <ctime>

namespace dunlin::os {

using Nanoseconds = std::int64_t;
constexpr Nanoseconds microsecond = 1000;
constexpr Nanoseconds millisecond = 1000 * microsecond;
constexpr Nanoseconds second = 1000 * millisecond;

// The host's monotonic clock, which all its processes share.
inline Nanoseconds get_monotonic_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

// The offset from the monotonic clock to Unix time, which is comparable between hosts.
inline Nanoseconds get_realtime_offset() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * second + time.tv_nsec - get_monotonic_time();
}

// Tells the CPU that this is a spin loop.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace dunlin::os
