#include "device/detection.hpp"

#include <dlfcn.h>

#include <mutex>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "device/blocking_copy.hpp"
#include "device/cuda/cuda_driver.hpp"

namespace dunlin::device {
namespace {

// cuPointerGetAttributes and its constants, which a build without cuda.h needs too.
constinit int (*get_pointer_attributes)(unsigned count, const int* attributes, void** values,
                                        Address address) = nullptr;
constexpr int memory_type_attribute = 2;
constexpr int is_managed_attribute = 8;
constexpr unsigned device_memory_type = 2;

constinit Driver* loaded_driver = nullptr;
constinit const Error* load_error = nullptr;  // why the host's driver cannot be used

// Gives 0 for an unknown address, and before the program has initialized the driver.
unsigned read_pointer_attribute(int attribute, const void* address) {
  unsigned value = 0;
  void* destination = &value;
  get_pointer_attributes(1, &attribute, &destination, reinterpret_cast<Address>(address));
  return value;
}

void load_driver() {
  if (!get_config().is_cuda_enabled) return;
  void* library = dlopen(cuda::library_name, RTLD_LAZY | RTLD_LOCAL);
  if (!library) {
    dlerror();  // clears the message, which the program might take for its own
    return;
  }
  get_pointer_attributes =
      reinterpret_cast<decltype(get_pointer_attributes)>(dlsym(library, "cuPointerGetAttributes"));
  if (!get_pointer_attributes) return;
  try {
    loaded_driver = cuda::create_driver().release();
    copy_device_range = copy_range_and_wait;
  } catch (const Error& error) {
    load_error = new Error(error);
    record_path_decision("device buffers", "unsupported", error.message);
  }
  is_driver_loaded = true;
}

}  // namespace

bool is_supported() {
  static constinit std::once_flag flag;
  std::call_once(flag, load_driver);
  return loaded_driver != nullptr;
}

Driver& get_driver() { return *loaded_driver; }

// Without support, the CPU accesses managed memory as it does any other.
bool query_device_pointer(const void* address) noexcept {
  return read_pointer_attribute(memory_type_attribute, address) == device_memory_type &&
         (loaded_driver || !read_pointer_attribute(is_managed_attribute, address));
}

MemoryKind query_memory_kind(const void* address) {
  if (!query_device_pointer(address)) return MemoryKind::host;
  if (!loaded_driver) {
    fail(ErrorClass::buffer, "the buffer at {} is in CUDA device memory, but {}", address,
         load_error->message);
  }
  return MemoryKind::device;
}

}  // namespace dunlin::device
