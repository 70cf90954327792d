#pragma once

#include <memory>

#include "device/driver.hpp"

namespace dunlin::device::cuda {

constexpr const char* library_name = "libcuda.so.1";

// Fails if the host's driver is too old, or if the build has no CUDA support.
std::unique_ptr<Driver> create_driver();

}  // namespace dunlin::device::cuda
