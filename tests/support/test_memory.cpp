#include "support/test_memory.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <format>
#include <random>
#include <stdexcept>
#include <vector>

#ifdef DUNLIN_HAS_CUDA
#include <cuda.h>
#endif

namespace dunlin::test {
namespace {

int read_number_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? std::stoi(value) : 0;
}

constinit thread_local int round_count = 0;

#ifdef DUNLIN_HAS_CUDA

void check_driver_result(const char* name, CUresult result) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(std::format("{} failed with {}", name, int{result}));
}

// The nested macro expands the versioned name that cuda.h defines.
#define STRINGIFY(name) #name
#define CALL_DRIVER(name, ...)                                  \
  check_driver_result(#name, reinterpret_cast<decltype(&name)>( \
                                 find_driver_function(STRINGIFY(name)))(__VA_ARGS__))

// Ranks are assigned to the visible devices round-robin.
class ContextScope {
 public:
  ContextScope() {
    static const CUcontext context = [] {
      CUcontext retained = nullptr;
      CALL_DRIVER(cuDevicePrimaryCtxRetain, &retained, get_device());
      return retained;
    }();
    CALL_DRIVER(cuCtxSetCurrent, context);
  }
  ContextScope(const ContextScope&) = delete;
  ~ContextScope() {
    CALL_DRIVER(cuStreamSynchronize, nullptr);
    CALL_DRIVER(cuCtxSetCurrent, nullptr);
  }

  static CUdevice get_device() {
    int device_count = 0;
    CUdevice device = 0;
    CALL_DRIVER(cuInit, 0);
    CALL_DRIVER(cuDeviceGetCount, &device_count);
    CALL_DRIVER(cuDeviceGet, &device, read_number_variable("PMI_RANK") % device_count);
    return device;
  }
};

std::size_t round_to_granularity(std::size_t size) {
  constexpr std::size_t granularity = 2 << 20;
  return (size + granularity - 1) / granularity * granularity;
}

CUdeviceptr map_virtual_memory(std::size_t size) {
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, ContextScope::get_device()};
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  CALL_DRIVER(cuMemCreate, &handle, size, &properties, 0);
  CALL_DRIVER(cuMemAddressReserve, &address, size, 0, 0, 0);
  CALL_DRIVER(cuMemMap, address, size, 0, handle, 0);
  CALL_DRIVER(cuMemRelease, handle);
  CALL_DRIVER(cuMemSetAccess, address, size, &access, 1);
  return address;
}

std::byte* allocate_memory(Allocator allocator, std::size_t size) {
  const ContextScope scope;
  CUdeviceptr address = 0;
  if (allocator == Allocator::pinned)
    CALL_DRIVER(cuMemHostAlloc, reinterpret_cast<void**>(&address), size, 0);
  if (allocator == Allocator::device) CALL_DRIVER(cuMemAlloc, &address, size);
  if (allocator == Allocator::managed)
    CALL_DRIVER(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
  if (allocator == Allocator::stream_ordered) CALL_DRIVER(cuMemAllocAsync, &address, size, nullptr);
  if (allocator == Allocator::virtual_memory)
    address = map_virtual_memory(round_to_granularity(size));
  return reinterpret_cast<std::byte*>(address);
}

void free_memory(Allocator allocator, std::byte* memory, std::size_t size) {
  const ContextScope scope;
  const auto address = reinterpret_cast<CUdeviceptr>(memory);
  if (allocator == Allocator::pinned) return CALL_DRIVER(cuMemFreeHost, memory);
  if (allocator != Allocator::virtual_memory) return CALL_DRIVER(cuMemFree, address);
  CALL_DRIVER(cuMemUnmap, address, round_to_granularity(size));
  CALL_DRIVER(cuMemAddressFree, address, round_to_granularity(size));
}

void copy_memory(std::byte* destination, const std::byte* source, std::size_t size) {
  const ContextScope scope;
  CALL_DRIVER(cuMemcpy, reinterpret_cast<CUdeviceptr>(destination),
              reinterpret_cast<CUdeviceptr>(source), size);
}

#else

[[noreturn]] void throw_host_only() {
  throw std::runtime_error("TEST_DEVICE_BUFFERS needs a build with CUDA");
}
std::byte* allocate_memory(Allocator /*allocator*/, std::size_t /*size*/) { throw_host_only(); }
void free_memory(Allocator /*allocator*/, std::byte* /*memory*/, std::size_t /*size*/) {
  throw_host_only();
}
void copy_memory(std::byte* /*destination*/, const std::byte* /*source*/, std::size_t /*size*/) {
  throw_host_only();
}

#endif

}  // namespace

bool has_device_buffers() { return read_number_variable("TEST_DEVICE_BUFFERS") != 0; }

void start_allocator_round() { ++round_count; }

Allocator pick_allocator() {
  using enum Allocator;
  static thread_local std::mt19937 random(read_number_variable("PMI_RANK"));
  constexpr std::array choices{device,         device, device, managed, stream_ordered,
                               virtual_memory, host,   host,   pinned};
  return has_device_buffers() ? choices[random() % (choices.size() - round_count % 2 * 3)] : host;
}

void* find_driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library) throw std::runtime_error("cannot load libcuda.so.1");
  return dlsym(library, name);
}

Mirror::Mirror(std::span<const std::byte> array, Allocator allocator, std::nullptr_t)
    : array_(const_cast<std::byte*>(array.data()), array.size()),
      allocator_(array.empty() ? Allocator::host : allocator),
      memory_(allocator_ == Allocator::host ? array_.data()
                                            : allocate_memory(allocator, array.size())) {
  upload();
}

Mirror::~Mirror() {
  if (allocator_ != Allocator::host) free_memory(allocator_, memory_, array_.size());
}

void Mirror::upload(std::size_t offset, std::size_t size) const {
  const std::span range = array_.subspan(offset, size);
  if (allocator_ != Allocator::host) copy_memory(memory_ + offset, range.data(), range.size());
}

void Mirror::download(std::size_t offset, std::size_t size) const {
  if (allocator_ == Allocator::host) return;
  const std::span range = array_.subspan(offset, size);
  std::vector<std::byte> bytes(range.size());
  copy_memory(bytes.data(), memory_ + offset, bytes.size());
  if (!std::ranges::equal(bytes, range)) std::ranges::copy(bytes, range.begin());
}

}  // namespace dunlin::test
