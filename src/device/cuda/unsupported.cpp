// Replaces cuda_driver.cpp in a build without the CUDA toolkit.
#include "base/error.hpp"
#include "device/cuda/cuda_driver.hpp"

namespace dunlin::device::cuda {

std::unique_ptr<Driver> create_driver() {
  fail(ErrorClass::other,
       "this Dunlin is a host-only build; rebuild it with the CUDA toolkit, or copy the data to "
       "host memory");
}

}  // namespace dunlin::device::cuda
