#pragma once

#include "base/pooled_buffer.hpp"
#include "datatype/buffer.hpp"

namespace dunlin {

// Presents a packed range of a user buffer as contiguous memory. It copies only if the buffer is
// noncontiguous, and each call then invalidates the result of the previous one.
class StagingBuffer : public PooledBuffer {
 public:
  const std::byte* get_input_range(const ConstBuffer& source, Bytes offset, Bytes size) {
    if (source.is_contiguous()) return source.data() + offset;
    pack(source, offset, {reserve(size), size});
    return data();
  }

  // The caller writes the range, and then calls `write_back` with the same arguments.
  std::byte* get_output_range(const Buffer& destination, Bytes offset, Bytes size) {
    return destination.is_contiguous() ? destination.data() + offset : reserve(size);
  }
  void write_back(const Buffer& destination, Bytes offset, Bytes size) const {
    if (!destination.is_contiguous()) unpack(destination, offset, {data(), size});
  }
};

}  // namespace dunlin
