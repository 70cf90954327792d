#include "device/cuda/cuda_driver.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cctype>
#include <deque>
#include <mutex>
#include <vector>

#include "device/cuda/api.hpp"

namespace dunlin::device::cuda {

extern "C" const unsigned char dunlin_cuda_kernel_image[];  // kernels.cu, as PTX and machine code

namespace {

class CudaContext final : public DriverContext {
 public:
  // Makes the context current. It also keeps calls from invalidating a graph that the program is
  // capturing on any thread.
  class Scope {
   public:
    explicit Scope(const CudaContext& context) : api_(context.api_) {
      api_.invoke(api_.push_context, context.handle_);
      api_.exchange_capture_mode.call(&capture_mode_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      api_.exchange_capture_mode.call(&capture_mode_);
      CUcontext popped = nullptr;
      api_.pop_context.call(&popped);
    }

   private:
    const Api& api_;
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  CudaContext(const Api& api, CUcontext handle) : api_(api), handle_(handle) {
    const Scope scope(*this);
    CUdevice device = 0;
    api.invoke(api.get_context_id, handle, &id_);
    api.invoke(api.get_current_device, &device);
    api.invoke(api.get_device_uuid, reinterpret_cast<CUuuid*>(&uuid_), device);
  }

  const Api& get_api() const { return api_; }
  const Uuid& get_device_uuid() const override { return uuid_; }
  std::unique_ptr<DriverStream> create_stream() override;

  // Needs a Scope. Copies alone never load the module.
  CUfunction get_kernel(KernelId id) {
    const std::scoped_lock lock(module_mutex_);
    CUfunction& kernel = kernels_[std::to_underlying(id)];
    if (!module_) api_.invoke(api_.load_module, &module_, dunlin_cuda_kernel_image);
    if (!kernel)
      api_.invoke(api_.get_kernel, &kernel, module_, kernel_names[std::to_underlying(id)]);
    return kernel;
  }

  Address allocate_memory(Residence residence, Bytes size) override {
    const Scope scope(*this);
    if (residence == Residence::device) {
      CUdeviceptr address = 0;
      api_.invoke(api_.allocate_device_memory, &address, size);
      return address;
    }
    // With unified addressing, which all 64-bit systems have, kernels use the host's address.
    void* memory = nullptr;
    api_.invoke(api_.allocate_host_memory, &memory, size, CU_MEMHOSTALLOC_DEVICEMAP);
    return reinterpret_cast<Address>(memory);
  }

  void try_free_memory(Residence residence, Address address) override {
    run_unless_destroyed([&] {
      residence == Residence::device ? api_.free_device_memory.call(address)
                                     : api_.free_host_memory.call(reinterpret_cast<void*>(address));
    });
  }

  Allocation find_allocation(Address address) override {
    Allocation allocation;
    unsigned is_exportable = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_BUFFER_ID,
                          CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    std::array<void*, attributes.size()> values{&allocation.id, &is_exportable};
    api_.invoke(api_.get_pointer_attributes, attributes.size(), attributes.data(), values.data(),
                address);
    if (!is_exportable) return allocation;
    const Scope scope(*this);
    CUdeviceptr base = 0;
    api_.invoke(api_.get_address_range, &base, &allocation.size, address);
    allocation.base = base;
    allocation.is_exportable = true;
    return allocation;
  }

  std::expected<IpcHandle, std::string> try_export(Address base) override {
    const Scope scope(*this);
    CUipcMemHandle handle{};
    const CUresult result = api_.get_ipc_handle.call(&handle, base);
    if (result == CUDA_SUCCESS) return std::bit_cast<IpcHandle>(handle);
    return std::unexpected(api_.describe_error(api_.get_ipc_handle.name, result));
  }

  std::expected<Address, std::string> try_import(const IpcHandle& handle) override {
    const Scope scope(*this);
    CUdeviceptr base = 0;
    const CUresult result = api_.open_ipc_handle.call(&base, std::bit_cast<CUipcMemHandle>(handle),
                                                      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result == CUDA_SUCCESS) return base;
    return std::unexpected(api_.describe_error(api_.open_ipc_handle.name, result));
  }

  void try_close_import(Address base) override {
    run_unless_destroyed([&] { api_.close_ipc_handle.call(base); });
  }

 private:
  // After a reset the handle is valid again, but the program may own our former addresses.
  void run_unless_destroyed(auto release_resource) noexcept try {
    unsigned long long id = 0;
    if (api_.get_context_id.call(handle_, &id) != CUDA_SUCCESS || id != id_) return;
    const Scope scope(*this);
    release_resource();
  } catch (const Error&) {  // the context has failed, and its resources go with it
  }

  const Api& api_;
  CUcontext handle_;
  unsigned long long id_ = 0;
  Uuid uuid_{};
  std::mutex module_mutex_;
  CUmodule module_ = nullptr;
  std::array<CUfunction, kernel_names.size()> kernels_{};
};

// Its stream and events are released with the context, which the program may destroy at any time.
class CudaStream final : public DriverStream {
 public:
  explicit CudaStream(CudaContext& context) : api_(context.get_api()), context_(context) {
    // The driver clamps it. Communication should overtake the program's queued kernels.
    constexpr int highest_priority = -100;
    const CudaContext::Scope scope(context_);
    api_.invoke(api_.create_stream, &handle_, CU_STREAM_NON_BLOCKING, highest_priority);
  }

  void start_copy(const CopyRange& range) override {
    const CudaContext::Scope scope(context_);
    api_.invoke(api_.copy_async, range.destination, range.source, range.size, handle_);
  }

  void launch_kernel(KernelId kernel, Grid grid, const void* arguments) override {
    const CudaContext::Scope scope(context_);
    void* parameter = const_cast<void*>(arguments);
    api_.invoke(api_.launch_kernel, context_.get_kernel(kernel), grid.block_count, grid.row_count,
                1, threads_per_block, 1, 1, 0, handle_, &parameter, nullptr);
  }

  void record_event() override {
    const CudaContext::Scope scope(context_);
    if (free_events_.empty()) {
      CUevent event = nullptr;
      api_.invoke(api_.create_event, &event, CU_EVENT_DISABLE_TIMING);
      free_events_.push_back(event);
    }
    api_.invoke(api_.record_event, free_events_.back(), handle_);
    recorded_events_.push_back(free_events_.back());
    free_events_.pop_back();
  }

  bool poll_event() override {
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    api_.exchange_capture_mode.call(&capture_mode);
    const CUresult result = api_.query_event.call(recorded_events_.front());
    api_.exchange_capture_mode.call(&capture_mode);
    if (result == CUDA_ERROR_NOT_READY) return false;
    free_events_.push_back(recorded_events_.front());
    recorded_events_.pop_front();
    api_.check_result(api_.query_event.name, result);
    return true;
  }

  void synchronize() override {
    const CudaContext::Scope scope(context_);
    api_.invoke(api_.synchronize_stream, handle_);
  }

 private:
  const Api& api_;
  CudaContext& context_;
  CUstream handle_ = nullptr;
  std::deque<CUevent> recorded_events_;
  std::vector<CUevent> free_events_;
};

std::unique_ptr<DriverStream> CudaContext::create_stream() {
  return std::make_unique<CudaStream>(*this);
}

class CudaDriver final : public Driver {
 public:
  std::uint64_t find_context_id(Address address) override {
    unsigned long long id = 0;
    api_.invoke(api_.get_context_id, find_context(address), &id);
    return id;
  }

  std::unique_ptr<DriverContext> open_context(Address address) override {
    return std::make_unique<CudaContext>(api_, find_context(address));
  }

  std::string try_get_current_pci_address() override {
    CUdevice device = 0;
    return api_.get_current_device.call(&device) == CUDA_SUCCESS ? get_pci_address(device) : "";
  }

  std::vector<std::string> list_pci_addresses() override {
    int device_count = 0;
    api_.invoke(api_.initialize, 0);
    api_.invoke(api_.count_devices, &device_count);
    std::vector<std::string> addresses;
    for (int ordinal = 0; ordinal < device_count; ++ordinal) {
      CUdevice device = 0;
      api_.invoke(api_.get_device, &device, ordinal);
      addresses.push_back(get_pci_address(device));
    }
    return addresses;
  }

 private:
  // In lower case, as hwloc has it.
  std::string get_pci_address(CUdevice device) const {
    std::array<char, 32> text{};
    api_.get_pci_bus_id.call(text.data(), text.size() - 1, device);
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    return text.data();
  }

  // Stream-ordered and virtual-memory allocations belong to a device, and to none of its contexts.
  CUcontext find_context(Address address) const {
    CUcontext context = nullptr;
    int ordinal = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, attributes.size()> values{&context, &ordinal};
    api_.invoke(api_.get_pointer_attributes, attributes.size(), attributes.data(), values.data(),
                address);
    if (context) return context;

    CUdevice device = 0;
    api_.invoke(api_.get_device, &device, ordinal);
    if (CUdevice current = 0;
        api_.get_current_device.call(&current) == CUDA_SUCCESS && current == device) {
      api_.invoke(api_.get_current_context, &context);
      return context;
    }
    unsigned flags = 0;
    int is_active = 0;
    api_.invoke(api_.get_primary_context_state, device, &flags, &is_active);
    if (!is_active) {
      fail(ErrorClass::buffer,
           "the buffer at {:#x} is on CUDA device {}, which has no primary or current context",
           address, ordinal);
    }
    api_.invoke(api_.retain_primary_context, &context, device);
    api_.invoke(api_.release_primary_context, device);
    return context;
  }

  Api api_;
};

}  // namespace

std::unique_ptr<Driver> create_driver() try {
  return std::make_unique<CudaDriver>();
} catch (const Error& error) {
  fail(ErrorClass::other, "the CUDA driver is too old: {}", error.message);
}

}  // namespace dunlin::device::cuda
