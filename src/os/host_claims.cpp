#include "os/host_claims.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <utility>
#include <vector>

namespace dunlin::os {
namespace {

struct flock make_range_lock(short type, std::int64_t first, std::int64_t end) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first};
}

}  // namespace

HostClaims::HostClaims() : file_(open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC)) {}

void HostClaims::lock() const {
  constexpr int max_attempt_count = 1000;
  for (int attempt = 0; attempt < max_attempt_count && flock(file_.get(), LOCK_EX | LOCK_NB) != 0 &&
                        errno == EWOULDBLOCK;
       ++attempt) {
    usleep(1000);
  }
}

void HostClaims::unlock() const { flock(file_.get(), LOCK_UN); }

void HostClaims::add_claim(std::int64_t number) const {
  struct flock claim = make_range_lock(F_RDLCK, number, number + 1);
  fcntl(file_.get(), F_OFD_SETLK, &claim);
}

// The kernel reports any one lock in a range, so the search continues on both sides of it.
int HostClaims::count_claims(std::int64_t first, std::int64_t end) const {
  constexpr int max_claim_count = 4096;  // any process may take any number of locks
  int claim_count = 0;
  for (std::vector ranges{std::pair(first, end)};
       !ranges.empty() && claim_count < max_claim_count;) {
    const auto [range_first, range_end] = ranges.back();
    ranges.pop_back();
    struct flock found = make_range_lock(F_WRLCK, range_first, range_end);
    if (range_first >= range_end || fcntl(file_.get(), F_OFD_GETLK, &found) != 0 ||
        found.l_type == F_UNLCK) {
      continue;
    }
    ++claim_count;
    ranges.emplace_back(range_first, found.l_start);
    // A length of 0 has no end.
    if (found.l_len > 0) ranges.emplace_back(found.l_start + found.l_len, range_end);
  }
  return claim_count;
}

}  // namespace dunlin::os
