// The CUDA entry points of the kernels.
#include "device/kernels/threads.hpp"

namespace dunlin::device {
namespace {

struct GlobalMemory {
  __host__ __device__ static void* resolve(Address address, Bytes /*size*/) {
    return reinterpret_cast<void*>(address);
  }
};

__device__ ThreadPosition get_thread_position() {
  return {Bytes{blockIdx.x} * threads_per_block + threadIdx.x,
          Bytes{gridDim.x} * threads_per_block};
}

}  // namespace

extern "C" {

__global__ void copy_ranges(const __grid_constant__ CopyRangesArguments arguments) {
  run_copy_range_thread<GlobalMemory>(arguments.ranges[blockIdx.y], get_thread_position());
}

__global__ void copy_views(const __grid_constant__ CopyViewsArguments arguments) {
  run_copy_views_thread<GlobalMemory>(arguments, get_thread_position());
}

__global__ void reduce(const __grid_constant__ ReduceArguments arguments) {
  run_reduce_thread<GlobalMemory>(arguments, get_thread_position());
}
}

}  // namespace dunlin::device
