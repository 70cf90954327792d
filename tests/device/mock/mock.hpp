// A mock of libcuda.so.1. Its device memory faults on any access by the host, its streams run late,
// and its kernels are the library's own, on the CPU. A misuse that a GPU might tolerate aborts.
//
//   MOCK_CUDA_DEVICES=N       the number of devices (default: 1)
//   MOCK_CUDA_PEER_ACCESS=0   a device cannot map another's memory
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstddef>
#include <mutex>

struct CUctx_st {
  CUdevice device;
  unsigned long long id;  // 0 while it is not active
};

namespace mock_cuda {

// Serializes an entry point, and decides whether it fails before it has any effect.
class Call {
 public:
  enum class Needs { initialization, context };
  Call(const char* name, Needs needs);

  CUresult result = CUDA_SUCCESS;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

#define BEGIN_CALL(needs)                                              \
  const mock_cuda::Call call(__func__, mock_cuda::Call::Needs::needs); \
  if (call.result != CUDA_SUCCESS) return call.result

[[noreturn]] void abort_on_misuse(const char* description);
int read_setting(const char* name, int default_value);
CUcontext get_current_context();

// The mock's own pointer to memory that `context` can access. Aborts for any other range.
std::byte* resolve_range(CUcontext context, CUdeviceptr address, std::size_t size);
void free_context_memory(CUcontext context);
void drain_all_streams();

}  // namespace mock_cuda

// For tests, which find them with dlsym.
#pragma GCC visibility push(default)
extern "C" {
// Makes the function of that name fail from now on. Null ends that.
void mock_cuda_inject_error(const char* function_name, int result);
int mock_cuda_count_imports();
}
#pragma GCC visibility pop
