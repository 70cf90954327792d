#include "os/cma.hpp"

#include <algorithm>
#include <climits>
#include <cstddef>

namespace dunlin::os {
namespace {

void advance_iovecs(std::span<iovec>& iovecs, std::size_t bytes) {
  while (!iovecs.empty() && iovecs[0].iov_len <= bytes) {
    bytes -= iovecs[0].iov_len;
    iovecs = iovecs.subspan(1);
  }
  if (iovecs.empty()) return;
  iovecs[0] = {static_cast<std::byte*>(iovecs[0].iov_base) + bytes, iovecs[0].iov_len - bytes};
}

}  // namespace

// One system call copies at most 2 GiB and IOV_MAX iovecs, and stops early at an inaccessible page.
bool copy_with_cma(Direction direction, pid_t pid, std::span<iovec> local,
                   std::span<iovec> remote) {
  const auto transfer = direction == Direction::read ? process_vm_readv : process_vm_writev;
  for (ssize_t copied_bytes = 0;;) {
    advance_iovecs(local, copied_bytes);
    advance_iovecs(remote, copied_bytes);
    if (local.empty()) return true;
    copied_bytes = transfer(pid, local.data(), std::min<std::size_t>(local.size(), IOV_MAX),
                            remote.data(), std::min<std::size_t>(remote.size(), IOV_MAX), 0);
    if (copied_bytes <= 0) return false;
  }
}

}  // namespace dunlin::os
