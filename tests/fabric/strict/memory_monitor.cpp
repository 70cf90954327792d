#include "memory_monitor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <print>
#include <set>
#include <sstream>
#include <string>
#include <utility>

namespace {

using AddressRange = std::pair<std::uintptr_t, std::uintptr_t>;

// Never destroyed, since munmap is called until the process exits.
constinit std::set<AddressRange>* pinned_ranges = nullptr;
constinit std::mutex mutex;

// Returns whether any registration was cached there.
bool evict_range(std::uintptr_t begin, std::uintptr_t end) {
  const std::scoped_lock lock(mutex);
  return pinned_ranges && begin < end &&
         std::erase_if(
             *pinned_ranges,
             [&](const AddressRange& range) { return range.first < end && begin < range.second; }) >
             0;
}

void check_hole(int fd, std::uintptr_t hole_begin, std::uintptr_t hole_end) {
  // Partial pages are zeroed in place.
  const std::uintptr_t page_size = getpagesize();
  hole_begin = (hole_begin + page_size - 1) / page_size * page_size;
  hole_end = hole_end / page_size * page_size;
  struct stat file{};
  fstat(fd, &file);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    std::uintptr_t begin = 0, end = 0, offset = 0;
    ino_t inode = 0;
    char dash = 0;
    std::string permissions, device;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> permissions >> offset >>
        device >> std::dec >> inode;
    const std::uintptr_t first = std::max(hole_begin, offset);
    const std::uintptr_t last = std::min(hole_end, offset + end - begin);
    if (inode == file.st_ino && first < last &&
        evict_range(begin + first - offset, begin + last - offset)) {
      std::println(stderr, "strict provider: pages are discarded behind the registration cache");
      std::abort();
    }
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void strict_pin_pages(std::uintptr_t base, std::size_t size) {
  const std::scoped_lock lock(mutex);
  if (!pinned_ranges) pinned_ranges = new std::set<AddressRange>;
  pinned_ranges->emplace(base, base + size);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
int munmap(void* address, std::size_t size) noexcept {
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  evict_range(begin, begin + size);
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

int madvise(void* address, std::size_t size, int advice) noexcept {
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  if (advice == MADV_DONTNEED || advice == MADV_REMOVE) evict_range(begin, begin + size);
  return static_cast<int>(syscall(SYS_madvise, address, size, advice));
}

int fallocate(int fd, int mode, off_t offset, off_t size) {
  if (mode & FALLOC_FL_PUNCH_HOLE) check_hole(fd, offset, offset + size);
  return static_cast<int>(syscall(SYS_fallocate, fd, mode, offset, size));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop
