// Recognizes device memory. It never initializes the driver, so it creates no context, and the
// program may start to use its GPU at any time.
#pragma once

#include <string>

#include "datatype/buffer.hpp"
#include "device/driver.hpp"

namespace dunlin::device {

// Whether the host has a driver. Written once, by `is_supported`.
[[gnu::visibility("hidden")]] inline constinit bool is_driver_loaded = false;

// Whether calls accept device buffers: the build supports the driver, and the host has it. The
// first call loads it.
bool is_supported();
// Needs `is_supported`.
Driver& get_driver();

// These need `is_driver_loaded`.
bool query_device_pointer(const void* address) noexcept;
MemoryKind query_memory_kind(const void* address);

inline bool is_device_pointer(const void* address) noexcept {
  return is_driver_loaded && query_device_pointer(address);
}

// Classifies a user buffer by one of its bytes. Fails for device memory that is not supported.
inline MemoryKind resolve_memory_kind(const void* address) {
  return is_driver_loaded ? query_memory_kind(address) : MemoryKind::host;
}

}  // namespace dunlin::device
