// Cross-memory attach (CMA): the kernel copies between this process and another.
#pragma once

#include <sys/uio.h>

#include <span>

namespace dunlin::os {

enum class Direction { read, write };

// Copies all bytes of `local` from or to `remote`, which has the same total size. Both lists may
// have any length, and are modified. Returns false, with errno set, if any part fails.
bool copy_with_cma(Direction direction, pid_t pid, std::span<iovec> local, std::span<iovec> remote);

}  // namespace dunlin::os
