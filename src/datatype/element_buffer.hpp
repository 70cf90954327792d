#pragma once

#include <algorithm>
#include <optional>

#include "base/pooled_buffer.hpp"
#include "datatype/blocks.hpp"
#include "datatype/buffer.hpp"

namespace dunlin {

// Host storage for `count` elements with the layout and alignment of a user buffer.
class ElementBuffer {
 public:
  ElementBuffer(const Datatype& type, Count count)
      : ElementBuffer(type, count, compute_padded_footprint(type, count)) {}
  const Buffer& get_buffer() const { return buffer_; }

 private:
  static constexpr Aint alignment = alignof(std::max_align_t);
  static constexpr Aint max_padding_bytes = 4_KiB;

  // A user function may copy entire structs, including their padding.
  static Block compute_padded_footprint(const Datatype& type, Count count) {
    const Block data = compute_footprint(type, count);
    const Aint padding =
        std::clamp<Aint>(type.get_extent() - type.get_true_extent(), 0, max_padding_bytes);
    const Aint low = (data.offset - padding) & -alignment;
    return {low, data.offset - low + data.size + padding};
  }

  ElementBuffer(const Datatype& type, Count count, Block span)
      : buffer_{reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(storage_.reserve(span.size)) -
                                             span.offset),
                count, &type} {}

  PooledBuffer storage_;
  Buffer buffer_;
};

// Presents a user buffer in host memory, with its layout. It copies only a device buffer.
class HostCopy {
 public:
  explicit HostCopy(const ConstBuffer& buffer) : original_(to_mutable_buffer(buffer)) {
    if (!buffer.is_on_device()) return;
    copy_.emplace(*buffer.type, buffer.count);
    copy_packed(buffer, copy_->get_buffer(), buffer.size());
  }

  const Buffer& get_buffer() const { return copy_ ? copy_->get_buffer() : original_; }
  void write_back() const {
    if (copy_) copy_packed(copy_->get_buffer(), original_, original_.size());
  }

 private:
  Buffer original_;
  std::optional<ElementBuffer> copy_;
};

}  // namespace dunlin
