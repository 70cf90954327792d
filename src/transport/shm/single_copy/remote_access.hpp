#pragma once

#include <atomic>
#include <span>

#include "datatype/buffer.hpp"
#include "memory/memory_handle.hpp"
#include "os/cma.hpp"
#include "transport/shm/segment/shared_segment.hpp"

namespace dunlin::shm {

// Single-copy access to the memory of a process on this node, by the fastest available mechanism: a
// mapping of its shared heap, an XPMEM attachment, the segment's file, or CMA. Thread-safe. The
// process must have started, which any packet from it proves.
class RemoteAccess {
 public:
  RemoteAccess(SharedSegment& segment, RankControlBlock& control_block)
      : segment_(segment), control_block_(control_block) {}

  SharedSegment& get_segment() const { return segment_; }
  RankControlBlock& get_control_block() const { return control_block_; }

  // The local address of the remote memory, or null if it cannot be mapped.
  std::byte* try_map(const MemoryHandle& handle, Bytes size) {
    if (handle.get_type() == MemoryHandle::Type::shared_heap) {
      return segment_.try_resolve(handle.shared_offset);
    }
    if (control_block_.xpmem_segment == os::XpmemSegment::none) return nullptr;
    return xpmem_cache_.map_range(control_block_.xpmem_segment, handle.address, size);
  }
  bool can_map_private_memory() {
    return xpmem_cache_.try_open_segment(control_block_.xpmem_segment);
  }

  // Whether the kernel allows CMA reads and writes to the process. The first call probes it.
  bool is_cma_allowed() {
    const CmaStatus status = cma_status_.load(std::memory_order_relaxed);
    return (status == CmaStatus::unknown ? probe_cma() : status) == CmaStatus::allowed;
  }
  void deny_cma() { cma_status_.store(CmaStatus::denied, std::memory_order_relaxed); }
  // Whether a mechanism exists for `handle`. A copy may still fail, as on device-mapped pages.
  bool is_single_copy_possible(const MemoryHandle& handle, Bytes size) {
    return handle.get_type() == MemoryHandle::Type::shared_heap || try_map(handle, size) ||
           is_cma_allowed();
  }
  // For callers with no fallback after a failed copy: also probes the first and the last of
  // `size` > 0 bytes, which takes a system call.
  bool can_access(const MemoryHandle& handle, Bytes size);

  // These return false, with errno set if the kernel failed the copy, if no mechanism works.
  [[nodiscard]] bool read_memory(void* destination, const MemoryHandle& source, Bytes size);
  [[nodiscard]] bool write_memory(const MemoryHandle& destination, const void* source, Bytes size);
  // Reads into the packed range [offset, offset + size) of `destination`, which may have any
  // layout.
  [[nodiscard]] bool read_buffer(const Buffer& destination, Bytes offset,
                                 const MemoryHandle& source, Bytes size);

 private:
  enum class CmaStatus { unknown, allowed, denied };

  CmaStatus probe_cma();
  bool copy_with_cma(os::Direction direction, std::span<iovec> local, std::span<iovec> remote);
  bool copy_memory(os::Direction direction, void* local, const MemoryHandle& remote, Bytes size);

  SharedSegment& segment_;
  RankControlBlock& control_block_;
  std::atomic<CmaStatus> cma_status_ = CmaStatus::unknown;
  os::XpmemCache xpmem_cache_;
};

}  // namespace dunlin::shm
