#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "datatype/buffer.hpp"
#include "device/driver.hpp"

namespace dunlin::device {

class BufferPool;

// Memory that returns to its pool when this object is destroyed. No operation may use it then.
class PoolBuffer {
 public:
  PoolBuffer() = default;
  PoolBuffer(BufferPool& pool, Address address, Bytes size)
      : pool_(&pool), address_(address), size_(size) {}
  PoolBuffer(PoolBuffer&& other) noexcept
      : pool_(std::exchange(other.pool_, nullptr)), address_(other.address_), size_(other.size_) {}
  PoolBuffer& operator=(PoolBuffer other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(address_, other.address_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~PoolBuffer();

  explicit operator bool() const { return pool_ != nullptr; }
  std::byte* data() const { return reinterpret_cast<std::byte*>(address_); }
  Bytes size() const { return size_; }
  Buffer get_buffer() const;
  View get_view() const;

 private:
  BufferPool* pool_ = nullptr;
  Address address_ = 0;
  Bytes size_ = 0;
};

// Caches the driver's allocations, in sizes that are powers of two. Thread-safe.
class BufferPool {
 public:
  BufferPool(DriverContext& context, Residence residence)
      : context_(context), residence_(residence) {}

  PoolBuffer allocate(Bytes size);
  // Returns an empty buffer if the memory is exhausted, or `size` exceeds `max_staging_bytes`.
  PoolBuffer try_allocate(Bytes size);
  Bytes get_used_bytes() const { return used_bytes_.load(std::memory_order_relaxed); }
  // Returns the free buffers that are allocations of their own to the driver.
  void trim();

 private:
  friend PoolBuffer;

  void release(Address address, Bytes size);

  DriverContext& context_;
  const Residence residence_;
  std::mutex mutex_;
  std::array<std::vector<Address>, 64> free_lists_;  // by the logarithm of the size
  Bytes cached_bytes_ = 0;                           // without the parts of slabs
  std::atomic<Bytes> used_bytes_ = 0;
};

}  // namespace dunlin::device
