#include "transport/shm/single_copy/remote_access.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/path_decisions.hpp"
#include "device/tuning.hpp"
#include "memory/shared_copy.hpp"
#include "memory/staging_buffer.hpp"
#include "os/shared_file.hpp"
#include "transport/shm/tuning.hpp"

namespace dunlin::shm {

RemoteAccess::CmaStatus RemoteAccess::probe_cma() {
  const pid_t pid = control_block_.pid.load(std::memory_order_acquire);
  std::uint64_t token = 0;
  const auto try_copy_token = [&](os::Direction direction) {
    iovec local{&token, sizeof token};
    iovec remote{reinterpret_cast<void*>(control_block_.token_address), sizeof token};
    return os::copy_with_cma(direction, pid, {&local, 1}, {&remote, 1});
  };
  errno = ESRCH;
  const bool is_allowed = try_copy_token(os::Direction::read) && token == control_block_.token &&
                          try_copy_token(os::Direction::write);
  record_path_decision(
      "copies between private buffers", is_allowed ? "CMA or copy-in/copy-out" : "copy-in/copy-out",
      is_allowed ? "the kernel allows process_vm_readv and process_vm_writev"
                 : "CMA is denied: " + std::generic_category().message(errno),
      is_allowed ? ""
                 : "Allow ptrace between the ranks, or allocate large buffers with MPI_Alloc_mem.");
  const CmaStatus status = is_allowed ? CmaStatus::allowed : CmaStatus::denied;
  cma_status_.store(status, std::memory_order_relaxed);
  return status;
}

bool RemoteAccess::copy_with_cma(os::Direction direction, std::span<iovec> local,
                                 std::span<iovec> remote) {
  return is_cma_allowed() &&
         os::copy_with_cma(direction, control_block_.pid.load(std::memory_order_relaxed), local,
                           remote);
}

// Probes by CMA where possible: a load from an inaccessible XPMEM page would raise a signal.
bool RemoteAccess::can_access(const MemoryHandle& handle, Bytes size) {
  if (handle.get_type() != MemoryHandle::Type::private_memory) {
    return handle.get_type() == MemoryHandle::Type::shared_heap;
  }
  if (!is_cma_allowed()) return try_map(handle, size) != nullptr;
  std::array<std::byte, 2> samples{};
  const Bytes sample_count = std::min(size, samples.size());
  iovec local{samples.data(), sample_count};
  std::array remote{iovec{reinterpret_cast<void*>(handle.address), 1},
                    iovec{reinterpret_cast<void*>(handle.address + size - 1), 1}};
  return copy_with_cma(os::Direction::read, {&local, 1}, std::span(remote).first(sample_count));
}

bool RemoteAccess::copy_memory(os::Direction direction, void* local, const MemoryHandle& remote,
                               Bytes size) {
  if (std::byte* mapped = try_map(remote, size)) {
    if (direction == os::Direction::read) {
      copy_to_local(static_cast<std::byte*>(local), mapped, size);
    } else {
      copy_to_shared(mapped, static_cast<const std::byte*>(local), size);
    }
    return true;
  }
  if (remote.get_type() == MemoryHandle::Type::shared_heap) {
    const Bytes offset = segment_.get_file_offset(remote.shared_offset);
    const std::span bytes(static_cast<std::byte*>(local), size);
    return direction == os::Direction::read ? os::read_file(segment_.get_fd(), offset, bytes)
                                            : os::write_file(segment_.get_fd(), offset, bytes);
  }
  iovec local_iovec{local, size};
  iovec remote_iovec{reinterpret_cast<void*>(remote.address), size};
  return copy_with_cma(direction, {&local_iovec, 1}, {&remote_iovec, 1});
}

bool RemoteAccess::read_memory(void* destination, const MemoryHandle& source, Bytes size) {
  return copy_memory(os::Direction::read, destination, source, size);
}

bool RemoteAccess::write_memory(const MemoryHandle& destination, const void* source, Bytes size) {
  return copy_memory(os::Direction::write, const_cast<void*>(source), destination, size);
}

bool RemoteAccess::read_buffer(const Buffer& destination, Bytes offset, const MemoryHandle& source,
                               Bytes size) {
  if (destination.is_contiguous()) return read_memory(destination.data() + offset, source, size);
  const Bytes max_chunk_bytes =
      destination.is_on_device() ? device::tuning::pipeline_chunk_bytes : remote_read_chunk_bytes;
  StagingBuffer staging;
  for (Bytes copied_bytes = 0; copied_bytes < size; copied_bytes += max_chunk_bytes) {
    const Bytes chunk_bytes = std::min(max_chunk_bytes, size - copied_bytes);
    std::byte* chunk = staging.get_output_range(destination, offset + copied_bytes, chunk_bytes);
    if (!read_memory(chunk, source + copied_bytes, chunk_bytes)) return false;
    staging.write_back(destination, offset + copied_bytes, chunk_bytes);
  }
  return true;
}

}  // namespace dunlin::shm
