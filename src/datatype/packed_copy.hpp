#pragma once

#include <memory>

#include "datatype/buffer.hpp"

namespace dunlin {

// A copy of a buffer's packed form. Its address is stable when this object is moved.
class PackedCopy {
 public:
  PackedCopy() = default;
  explicit PackedCopy(const ConstBuffer& data)
      : size_(data.size()), copy_(std::make_unique_for_overwrite<std::byte[]>(size_)) {
    pack(data, 0, {copy_.get(), size_});
  }

  ConstBuffer get_buffer() const { return make_byte_buffer(copy_.get(), size_); }

 private:
  Bytes size_ = 0;
  std::unique_ptr<std::byte[]> copy_;
};

}  // namespace dunlin
