#pragma once

#include <utility>

#include "base/pool.hpp"

namespace dunlin {

// Uninitialized temporary storage from the pool.
class PooledBuffer {
 public:
  PooledBuffer() = default;
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;
  ~PooledBuffer() { release(); }

  // Returns at least `size` bytes. The contents are lost if the buffer has to grow.
  std::byte* reserve(Bytes size) {
    if (size > capacity_) {
      release();
      data_ = static_cast<std::byte*>(Pool::allocate(size));
      capacity_ = size;
    }
    return data_;
  }
  std::byte* data() const { return data_; }

 private:
  void release() {
    if (capacity_ != 0) Pool::free(data_, std::exchange(capacity_, 0));
  }

  std::byte* data_ = nullptr;
  Bytes capacity_ = 0;
};

}  // namespace dunlin
