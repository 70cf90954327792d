#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace dunlin {

// An arena index and an offset in that arena, valid in every process that has the segment's file.
// `device` is no offset: it marks the MemoryHandle of device memory.
enum class SharedOffset : std::uint64_t { none, device };

constexpr SharedOffset operator+(SharedOffset start, Bytes offset) {
  return start <= SharedOffset::device ? start
                                       : SharedOffset{static_cast<std::uint64_t>(start) + offset};
}

// Identifies memory of one process to another, and is sent as bytes. Its type is derived from the
// fields, so that it fits in 16 bytes of a packet header. shm::RemoteAccess accesses the memory.
struct MemoryHandle {
  enum class Type {
    none,
    private_memory,  // the accessing process selects XPMEM or CMA
    shared_heap,
    device_memory,  // of a window; only its owner accesses it
  };

  Aint address = 0;  // in the owner's address space
  SharedOffset shared_offset = SharedOffset::none;

  Type get_type() const {
    if (shared_offset > SharedOffset::device) return Type::shared_heap;
    if (shared_offset == SharedOffset::device) return Type::device_memory;
    return address != 0 ? Type::private_memory : Type::none;
  }
  MemoryHandle operator+(Bytes offset) const {
    return {address + static_cast<Aint>(offset), shared_offset + offset};
  }
};

}  // namespace dunlin
