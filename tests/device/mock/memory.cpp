// Allocations and IPC. A device address is an inaccessible mapping; the data is in a second one.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "device/mock/mock.hpp"

namespace mock_cuda {
namespace {

enum class Kind { pinned, managed, device, without_context, imported };

struct Handle {
  pid_t pid;
  int fd;
  CUdevice device;
  CUdeviceptr base;
  std::size_t size;
  unsigned long long id;
};

struct Allocation {
  Kind kind;
  CUcontext context;
  std::byte* data;
  Handle handle;  // of an import: its owner's
};

// Never destroyed, since other threads may call the driver at exit.
auto& allocations = *new std::map<CUdeviceptr, Allocation>;
constinit unsigned long long last_buffer_id = 0;

const std::pair<const CUdeviceptr, Allocation>* find_allocation(CUdeviceptr address) {
  auto entry = allocations.upper_bound(address);
  if (entry == allocations.begin()) return nullptr;
  --entry;
  return address - entry->first < entry->second.handle.size ? &*entry : nullptr;
}

CUdeviceptr map_allocation(Kind kind, int fd, const Handle& handle) {
  void* data = mmap(nullptr, handle.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  void* address = kind <= Kind::managed
                      ? data
                      : mmap(nullptr, handle.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED || address == MAP_FAILED) abort_on_misuse("mmap failed");
  if (kind != Kind::device) close(fd);
  const auto base = reinterpret_cast<CUdeviceptr>(address);
  allocations[base] = {kind, get_current_context(), static_cast<std::byte*>(data), handle};
  if (kind != Kind::imported) allocations[base].handle.base = base;
  return base;
}

CUresult allocate_memory(Kind kind, CUdeviceptr* address, std::size_t size) {
  const int fd = memfd_create("mock-cuda", MFD_CLOEXEC);
  if (ftruncate(fd, static_cast<off_t>(size)) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = map_allocation(
      kind, fd, {getpid(), fd, get_current_context()->device, 0, size, ++last_buffer_id});
  return CUDA_SUCCESS;
}

// It does not wait for streams, so an operation that still uses the memory aborts.
CUresult free_memory(CUdeviceptr base) {
  const auto entry = allocations.extract(base);
  if (!entry) abort_on_misuse("the address to free is not that of an allocation");
  const Allocation& allocation = entry.mapped();
  munmap(allocation.data, allocation.handle.size);
  if (allocation.kind > Kind::managed)
    munmap(reinterpret_cast<void*>(base), allocation.handle.size);
  if (allocation.kind == Kind::device) close(allocation.handle.fd);
  return CUDA_SUCCESS;
}

// For cuMemcpy, which also takes pageable memory.
std::byte* resolve_any_range(CUdeviceptr address, std::size_t size) {
  return find_allocation(address) ? resolve_range(get_current_context(), address, size)
                                  : reinterpret_cast<std::byte*>(address);
}

}  // namespace

std::byte* resolve_range(CUcontext context, CUdeviceptr address, std::size_t size) {
  const auto* entry = find_allocation(address);
  if (!entry || entry->second.context != context ||
      size > entry->first + entry->second.handle.size - address) {
    abort_on_misuse("an operation accesses memory outside the allocations of its context");
  }
  return entry->second.data + (address - entry->first);
}

void free_context_memory(CUcontext context) {
  for (const auto& [base, allocation] : auto(allocations)) {
    if (allocation.context == context) free_memory(base);
  }
}

}  // namespace mock_cuda

using namespace mock_cuda;

// NOLINTBEGIN(readability-identifier-naming): the driver's names

int mock_cuda_count_imports() {
  const Call call(__func__, Call::Needs::initialization);
  return std::ranges::count_if(allocations,
                               [](auto& entry) { return entry.second.kind == Kind::imported; });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  BEGIN_CALL(context);
  return allocate_memory(Kind::device, address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned /*flags*/) {
  BEGIN_CALL(context);
  return allocate_memory(Kind::managed, address, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream /*stream*/) {
  BEGIN_CALL(context);
  return allocate_memory(Kind::without_context, address, size);
}

CUresult cuMemHostAlloc(void** memory, std::size_t size, unsigned /*flags*/) {
  BEGIN_CALL(context);
  CUdeviceptr address = 0;
  const CUresult result = allocate_memory(Kind::pinned, &address, size);
  *memory = reinterpret_cast<void*>(address);
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  BEGIN_CALL(context);
  return free_memory(address);
}

CUresult cuMemFreeHost(void* memory) { return cuMemFree(reinterpret_cast<CUdeviceptr>(memory)); }

// A reservation stands for all of a virtual-memory allocation.
CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t, CUdeviceptr,
                             unsigned long long) {
  return cuMemAllocAsync(address, size, nullptr);
}
CUresult cuMemAddressFree(CUdeviceptr address, std::size_t) { return cuMemFree(address); }
CUresult cuMemCreate(CUmemGenericAllocationHandle*, std::size_t, const CUmemAllocationProp*,
                     unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemMap(CUdeviceptr, std::size_t, std::size_t, CUmemGenericAllocationHandle,
                  unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemUnmap(CUdeviceptr, std::size_t) { return CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr, std::size_t, const CUmemAccessDesc*, std::size_t) {
  return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, std::size_t size) {
  const Call call("a copy of the test's", Call::Needs::context);
  if (size > 0)
    std::memcpy(resolve_any_range(destination, size), resolve_any_range(source, size), size);
  return call.result;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  BEGIN_CALL(initialization);
  const auto* entry = find_allocation(address);
  const Allocation allocation = entry ? entry->second : Allocation{};
  for (unsigned i = 0; i < count; ++i) {
    const auto store = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        store(!entry ? 0
                     : int{allocation.kind == Kind::pinned ? CU_MEMORYTYPE_HOST
                                                           : CU_MEMORYTYPE_DEVICE});
        break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        store(int{allocation.kind == Kind::managed});
        break;
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        store(allocation.kind == Kind::device);
        break;
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        store(static_cast<void*>(allocation.kind == Kind::without_context ? nullptr
                                                                          : allocation.context));
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        store(allocation.handle.device);
        break;
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        store(allocation.handle.id);
        break;
      default:
        abort_on_misuse("the pointer attribute is not implemented");
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  BEGIN_CALL(context);
  const auto* entry = find_allocation(address);
  if (!entry) return CUDA_ERROR_NOT_FOUND;
  *base = entry->first;
  *size = entry->second.handle.size;
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr base) {
  BEGIN_CALL(context);
  const auto entry = allocations.find(base);
  if (entry == allocations.end() || entry->second.kind != Kind::device)
    return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(handle->reserved, &entry->second.handle, sizeof(Handle));
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* base, CUipcMemHandle opaque_handle, unsigned /*flags*/) {
  BEGIN_CALL(context);
  Handle handle{};
  std::memcpy(&handle, opaque_handle.reserved, sizeof handle);
  if (handle.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (handle.device != get_current_context()->device && !read_setting("MOCK_CUDA_PEER_ACCESS", 1)) {
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  }
  for (const auto& [address, allocation] : allocations) {
    const Handle& other = allocation.handle;
    if (other.pid == handle.pid && other.base < handle.base + handle.size &&
        handle.base < other.base + other.size) {
      return CUDA_ERROR_ALREADY_MAPPED;
    }
  }
  const std::string path =
      "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.fd);
  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return CUDA_ERROR_INVALID_HANDLE;
  *base = map_allocation(Kind::imported, fd, handle);
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base) {
  BEGIN_CALL(context);
  return free_memory(base);
}

// NOLINTEND(readability-identifier-naming)
