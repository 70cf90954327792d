#include "os/descriptor_limit.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <mutex>

namespace dunlin::os {

void reserve_descriptors(std::uint64_t count) {
  static constinit std::mutex mutex;
  static constinit std::uint64_t reserved_count = 0;
  const std::scoped_lock lock(mutex);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  static const rlim_t original_limit = limit.rlim_cur;
  reserved_count += count;
  if (reserved_count <= original_limit / 2) return;
  limit.rlim_cur =
      std::clamp<rlim_t>(original_limit + reserved_count, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace dunlin::os
