// Devices, contexts and errors.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

#include "device/mock/mock.hpp"

namespace mock_cuda {
namespace {

std::recursive_mutex call_mutex;
constinit bool is_initialized = false;
constinit const char* failing_function = nullptr;
constinit CUresult injected_result = CUDA_SUCCESS;
constinit std::array<CUctx_st, 8> primary_contexts{};
constinit unsigned long long last_context_id = 0;
thread_local std::vector<CUcontext> context_stack;

}  // namespace

Call::Call(const char* name, Needs needs) : lock_(call_mutex) {
  const CUcontext context = get_current_context();
  if (!is_initialized) {
    result = CUDA_ERROR_NOT_INITIALIZED;
  } else if (needs == Needs::context && (!context || context->id == 0)) {
    result = CUDA_ERROR_INVALID_CONTEXT;
  } else if (failing_function && std::string_view(name).starts_with(failing_function)) {
    result = injected_result;
  }
}

void abort_on_misuse(const char* description) {
  std::fputs("mock libcuda: ", stderr);
  std::fputs(description, stderr);
  std::fputs("\n", stderr);
  std::abort();
}

int read_setting(const char* name, int default_value) {
  const char* value = std::getenv(name);
  return value ? static_cast<int>(std::strtol(value, nullptr, 10)) : default_value;
}

CUcontext get_current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }

}  // namespace mock_cuda

using namespace mock_cuda;

// NOLINTBEGIN(readability-identifier-naming): the driver's names

void mock_cuda_inject_error(const char* function_name, int result) {
  const std::scoped_lock lock(call_mutex);
  failing_function = function_name;
  injected_result = static_cast<CUresult>(result);
}

CUresult cuInit(unsigned /*flags*/) {
  const std::scoped_lock lock(call_mutex);
  is_initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_MOCK";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "an error of the mock";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  BEGIN_CALL(initialization);
  *count = read_setting("MOCK_CUDA_DEVICES", 1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  BEGIN_CALL(initialization);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  *uuid = {{'m', static_cast<char>(device)}};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  std::snprintf(text, size, "0000:A%d:00.0", device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  BEGIN_CALL(initialization);
  *context = &primary_contexts.at(device);
  if ((*context)->id == 0) **context = {device, ++last_context_id};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }

// As if the runtime API had initialized it again.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  BEGIN_CALL(initialization);
  drain_all_streams();
  free_context_memory(&primary_contexts.at(device));
  primary_contexts.at(device).id = ++last_context_id;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  BEGIN_CALL(initialization);
  *flags = 0;
  *is_active = primary_contexts.at(device).id != 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  BEGIN_CALL(initialization);
  *id = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  BEGIN_CALL(initialization);
  *context = get_current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  BEGIN_CALL(context);
  *device = get_current_context()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  if (!context_stack.empty()) abort_on_misuse("a context was pushed, and not popped");
  return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) abort_on_misuse("there is no context to pop");
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

// NOLINTEND(readability-identifier-naming)
