// Memory of every kind that calls accept. Without the variable TEST_DEVICE_BUFFERS, which needs a
// CUDA driver, all of it is the host's. The driver starts on first use, and no context stays
// current.
#pragma once

#include <cstddef>
#include <ranges>
#include <span>

namespace dunlin::test {

enum class Allocator { host, pinned, device, managed, stream_ordered, virtual_memory };

bool has_device_buffers();
// Seeded. In every other round the result is never `host` or `pinned`, so processes that count the
// same rounds often all have device memory.
Allocator pick_allocator();
void start_allocator_round();

// A copy of a host array, in memory from `allocator`. With `host` it is the array itself.
class Mirror {
 public:
  Mirror() = default;
  template <std::ranges::contiguous_range Array>
  explicit Mirror(const Array& array, Allocator allocator = pick_allocator())
      : Mirror(std::as_bytes(std::span(array)), allocator, nullptr) {}
  Mirror(Mirror&& other) noexcept { swap(other); }
  Mirror& operator=(Mirror other) noexcept {
    swap(other);
    return *this;
  }
  ~Mirror();

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(memory_);
  }
  // A download writes only if the bytes differ, so the array may be constant.
  void upload(std::size_t offset = 0, std::size_t size = std::dynamic_extent) const;
  void download(std::size_t offset = 0, std::size_t size = std::dynamic_extent) const;

 private:
  Mirror(std::span<const std::byte> array, Allocator allocator, std::nullptr_t);
  void swap(Mirror& other) noexcept {
    std::swap(array_, other.array_);
    std::swap(allocator_, other.allocator_);
    std::swap(memory_, other.memory_);
  }

  std::span<std::byte> array_;
  Allocator allocator_ = Allocator::host;
  std::byte* memory_ = nullptr;
};

// Looks up a function of the driver. Null if it has none of that name.
void* find_driver_function(const char* name);

}  // namespace dunlin::test
