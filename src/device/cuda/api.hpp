// The CUDA driver API, loaded with dlopen.
#pragma once

#include <cuda.h>

#include <string>

#include "base/error.hpp"
#include "device/cuda/cuda_driver.hpp"
#include "os/shared_library.hpp"

namespace dunlin::device::cuda {

// cuda.h maps a function's name to that of its current version by a macro.
#define DUNLIN_STRINGIFY(name) #name
#define DUNLIN_CUDA_FUNCTION(member, name)                              \
  Function<decltype(name)> member {                                     \
    library.get_function<decltype(name)>(DUNLIN_STRINGIFY(name)), #name \
  }

struct Api {
  template <class Signature>
  struct Function {
    Signature* call;
    const char* name;
  };

  os::SharedLibrary library{library_name};
  DUNLIN_CUDA_FUNCTION(get_error_name, cuGetErrorName);
  DUNLIN_CUDA_FUNCTION(get_error_string, cuGetErrorString);
  DUNLIN_CUDA_FUNCTION(get_pointer_attributes, cuPointerGetAttributes);
  DUNLIN_CUDA_FUNCTION(get_address_range, cuMemGetAddressRange);
  DUNLIN_CUDA_FUNCTION(initialize, cuInit);
  DUNLIN_CUDA_FUNCTION(count_devices, cuDeviceGetCount);
  DUNLIN_CUDA_FUNCTION(get_device, cuDeviceGet);
  DUNLIN_CUDA_FUNCTION(get_device_uuid, cuDeviceGetUuid_v2);
  DUNLIN_CUDA_FUNCTION(get_pci_bus_id, cuDeviceGetPCIBusId);
  DUNLIN_CUDA_FUNCTION(get_primary_context_state, cuDevicePrimaryCtxGetState);
  DUNLIN_CUDA_FUNCTION(retain_primary_context, cuDevicePrimaryCtxRetain);
  DUNLIN_CUDA_FUNCTION(release_primary_context, cuDevicePrimaryCtxRelease);
  DUNLIN_CUDA_FUNCTION(get_current_context, cuCtxGetCurrent);
  DUNLIN_CUDA_FUNCTION(get_current_device, cuCtxGetDevice);
  DUNLIN_CUDA_FUNCTION(get_context_id, cuCtxGetId);
  DUNLIN_CUDA_FUNCTION(push_context, cuCtxPushCurrent);
  DUNLIN_CUDA_FUNCTION(pop_context, cuCtxPopCurrent);
  DUNLIN_CUDA_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  DUNLIN_CUDA_FUNCTION(allocate_device_memory, cuMemAlloc);
  DUNLIN_CUDA_FUNCTION(free_device_memory, cuMemFree);
  DUNLIN_CUDA_FUNCTION(allocate_host_memory, cuMemHostAlloc);
  DUNLIN_CUDA_FUNCTION(free_host_memory, cuMemFreeHost);
  DUNLIN_CUDA_FUNCTION(get_ipc_handle, cuIpcGetMemHandle);
  DUNLIN_CUDA_FUNCTION(open_ipc_handle, cuIpcOpenMemHandle);
  DUNLIN_CUDA_FUNCTION(close_ipc_handle, cuIpcCloseMemHandle);
  DUNLIN_CUDA_FUNCTION(load_module, cuModuleLoadData);
  DUNLIN_CUDA_FUNCTION(get_kernel, cuModuleGetFunction);
  DUNLIN_CUDA_FUNCTION(create_stream, cuStreamCreateWithPriority);
  DUNLIN_CUDA_FUNCTION(synchronize_stream, cuStreamSynchronize);
  DUNLIN_CUDA_FUNCTION(copy_async, cuMemcpyAsync);
  DUNLIN_CUDA_FUNCTION(launch_kernel, cuLaunchKernel);
  DUNLIN_CUDA_FUNCTION(create_event, cuEventCreate);
  DUNLIN_CUDA_FUNCTION(record_event, cuEventRecord);
  DUNLIN_CUDA_FUNCTION(query_event, cuEventQuery);

  [[gnu::cold]] std::string describe_error(const char* function_name, CUresult result) const {
    const char* name = "an unknown error";
    const char* text = "no description";
    if (const char* found = nullptr; get_error_name.call(result, &found) == CUDA_SUCCESS)
      name = found;
    if (const char* found = nullptr; get_error_string.call(result, &found) == CUDA_SUCCESS)
      text = found;
    return format_text("{} failed with {}: {}", function_name, name, text);
  }

  void check_result(const char* function_name, CUresult result) const {
    if (result == CUDA_SUCCESS) return;
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorClass::no_mem : ErrorClass::other, "{}",
         describe_error(function_name, result));
  }

  // Throws if the call fails.
  template <class... Parameters>
  void invoke(const Function<CUresult(Parameters...)>& function,
              std::type_identity_t<Parameters>... arguments) const {
    check_result(function.name, function.call(arguments...));
  }
};

#undef DUNLIN_CUDA_FUNCTION
#undef DUNLIN_STRINGIFY

}  // namespace dunlin::device::cuda
