// XPMEM, a kernel module by which a process maps the private memory of another.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/types.hpp"

namespace dunlin::os {

enum class XpmemSegment : std::int64_t { none };

// Exports this process's entire address space to processes of the same user. Returns `none` if
// XPMEM is unavailable or disabled by DUNLIN_XPMEM.
XpmemSegment export_xpmem_segment();

// The attachments to one process. Thread-safe; a cache hit takes no lock.
//
// An attachment costs only address space until it is touched, and follows its owner's mappings as
// they change. Attachments are therefore large and few, and last until this process exits.
class XpmemCache {
 public:
  ~XpmemCache();

  // Whether `segment` can be opened. The result of the first attempt is cached.
  bool try_open_segment(XpmemSegment segment);
  // The local address of the remote range, or null on failure.
  std::byte* map_range(XpmemSegment segment, Aint address, Bytes size);

 private:
  struct Attachment {
    Bytes begin;
    Bytes end;
    std::byte* local_address;
    const Attachment* next;
  };

  std::byte* find_attachment(Bytes begin, Bytes end) const;
  bool try_attach_range(Bytes begin, Bytes end);

  std::atomic<const Attachment*> attachment_list_ = nullptr;  // written under the mutex
  std::atomic<std::int64_t> access_id_ = 0;  // likewise; negative if access was denied
  std::mutex mutex_;
};

}  // namespace dunlin::os
