// A user buffer: `count` elements of `type` at `base`. Its packed form is the bytes of its type
// signature in order. Any range of that form can be read or written independently, so the only
// state of a fragmented transfer is an offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "base/copy.hpp"
#include "base/types.hpp"
#include "datatype/datatype.hpp"

namespace dunlin {

// Where a buffer's bytes reside. Only the local rank knows it, so it may decide how that rank
// copies its data, but never which collective algorithm runs. Pinned memory is `host`, and managed
// memory is `device`. The values are bit masks, which saves `is_contiguous` a branch.
enum class MemoryKind : std::int8_t { host = 0, device = -1 };

template <class Byte>
struct BasicBuffer {
  Byte* base = nullptr;  // null is MPI_BOTTOM
  Count count = 0;
  const Datatype* type = &Datatype::get_byte_type();
  MemoryKind memory_kind = MemoryKind::host;

  Bytes size() const { return count * type->size(); }
  bool is_on_device() const { return memory_kind == MemoryKind::device; }
  // Whether the CPU finds the packed form at `data()`. Otherwise it must pack and unpack.
  bool is_contiguous() const {
    return type->is_contiguous(count | Count{std::to_underlying(memory_kind)});
  }
  // Whether the buffer has at most `max_bytes`, in host memory.
  bool is_host_data_within(Bytes max_bytes) const {
    return (size() | Count{std::to_underlying(memory_kind)}) <= max_bytes;
  }
  Byte* data() const { return get_displaced_address(type->get_true_lower_bound()); }

  // The elements [first, first + slice_count).
  BasicBuffer slice(Count first, Count slice_count) const {
    return {get_displaced_address(first * type->get_extent()), slice_count, type, memory_kind};
  }

  operator BasicBuffer<const std::byte>() const
    requires(!std::is_const_v<Byte>)
  {
    return {base, count, type, memory_kind};
  }

 private:
  Byte* get_displaced_address(Aint bytes) const {
    return reinterpret_cast<Byte*>(reinterpret_cast<std::uintptr_t>(base) + bytes);
  }
};

using Buffer = BasicBuffer<std::byte>;
using ConstBuffer = BasicBuffer<const std::byte>;

// For structures that hold either a send buffer or a receive buffer.
inline Buffer to_mutable_buffer(const ConstBuffer& buffer) {
  return {const_cast<std::byte*>(buffer.base), buffer.count, buffer.type, buffer.memory_kind};
}

// For a range of a user buffer, pass that buffer's `memory_kind`.
inline Buffer make_byte_buffer(void* data, Bytes size, MemoryKind memory_kind = MemoryKind::host) {
  return {static_cast<std::byte*>(data), static_cast<Count>(size), &Datatype::get_byte_type(),
          memory_kind};
}
inline ConstBuffer make_byte_buffer(const void* data, Bytes size,
                                    MemoryKind memory_kind = MemoryKind::host) {
  return {static_cast<const std::byte*>(data), static_cast<Count>(size), &Datatype::get_byte_type(),
          memory_kind};
}

// Copies between packed ranges of two buffers, of which one or both are on a device, and waits. The
// device layer sets it before any such buffer exists.
inline constinit void (*copy_device_range)(const ConstBuffer& source, Bytes source_offset,
                                           const Buffer& destination, Bytes destination_offset,
                                           Bytes size) = nullptr;

void pack_noncontiguous(const ConstBuffer& source, Bytes offset, std::span<std::byte> fragment);
void unpack_noncontiguous(const Buffer& destination, Bytes offset,
                          std::span<const std::byte> fragment);

// Copy between `fragment` and the range of the packed form that starts at `offset`.
[[gnu::always_inline]] inline void pack(const ConstBuffer& source, Bytes offset,
                                        std::span<std::byte> fragment) {
  if (!source.is_contiguous()) [[unlikely]] {
    return pack_noncontiguous(source, offset, fragment);
  }
  copy_bytes(fragment.data(), source.data() + offset, fragment.size());
}
[[gnu::always_inline]] inline void unpack(const Buffer& destination, Bytes offset,
                                          std::span<const std::byte> fragment) {
  if (!destination.is_contiguous()) [[unlikely]] {
    return unpack_noncontiguous(destination, offset, fragment);
  }
  copy_bytes(destination.data() + offset, fragment.data(), fragment.size());
}

// Copies the first `size` packed bytes of `source` into `destination`.
void copy_packed(const ConstBuffer& source, const Buffer& destination, Bytes size);

}  // namespace dunlin
