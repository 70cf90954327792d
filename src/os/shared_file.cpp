#include "os/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace dunlin::os {
namespace {

bool transfer_all(auto transfer, int fd, Bytes offset, auto bytes) {
  while (!bytes.empty()) {
    const ssize_t byte_count = TEMP_FAILURE_RETRY(transfer(fd, bytes.data(), bytes.size(), offset));
    if (byte_count <= 0) return false;
    bytes = bytes.subspan(byte_count);
    offset += byte_count;
  }
  return true;
}

}  // namespace

Bytes get_page_size() { return sysconf(_SC_PAGESIZE); }

Fd make_shared_file(const char* label) {
  Fd file(memfd_create(label, MFD_CLOEXEC));
  if (!file) fail_with_errno(ErrorClass::no_mem, "cannot create shared memory: memfd_create");
  return file;
}

void grow_file(int fd, Bytes size) {
  // Past this limit the kernel would kill the process with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(ErrorClass::no_mem, "shared memory needs a sparse file of {} bytes; raise ulimit -f",
         size);
  }
  // Unlike ftruncate, this cannot shrink a file that another process has just grown.
  while (fallocate(fd, 0, static_cast<off_t>(size - 1), 1) != 0) {
    if (errno != EINTR) fail_with_errno(ErrorClass::no_mem, "cannot grow shared memory: fallocate");
  }
}

std::byte* map_file(int fd, Bytes offset, Bytes size) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (start == MAP_FAILED) {
    fail_with_errno(ErrorClass::no_mem, format_text("cannot map {} bytes of shared memory", size));
  }
  madvise(start, size, MADV_DONTDUMP);
  return static_cast<std::byte*>(start);
}

void include_in_core_dump(std::byte* start, Bytes size) { madvise(start, size, MADV_DODUMP); }

std::optional<Bytes> get_address_space_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? std::nullopt : std::optional<Bytes>(limit.rlim_cur);
}

void populate_pages(std::byte* start, Bytes size) { madvise(start, size, MADV_POPULATE_WRITE); }

bool unmap_pages(std::byte* start, Bytes size) {
  const Bytes page_offset = reinterpret_cast<std::uintptr_t>(start) % get_page_size();
  return madvise(start - page_offset, page_offset + size, MADV_DONTNEED) == 0;
}

// libfabric's memory monitors see madvise but not fallocate, after which a cached registration
// would refer to the old pages. MADV_REMOVE alone would do both, but qemu-user ignores it.
bool discard_pages(int fd, Bytes offset, std::byte* start, Bytes size) {
  const Bytes head_bytes = round_up(offset, get_page_size()) - offset;
  const Bytes page_bytes = (size - std::min(size, head_bytes)) / get_page_size() * get_page_size();
  return unmap_pages(start + head_bytes, page_bytes) &&
         fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                   static_cast<off_t>(size)) == 0;
}

bool read_file(int fd, Bytes offset, std::span<std::byte> destination) {
  return transfer_all(pread, fd, offset, destination);
}

bool write_file(int fd, Bytes offset, std::span<const std::byte> source) {
  return transfer_all(pwrite, fd, offset, source);
}

bool make_mapping_private(int fd, Bytes offset, std::byte* start, Bytes size) {
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return false;
  const auto end = static_cast<off_t>(offset + size);
  for (auto data_end = static_cast<off_t>(offset); data_end < end;) {
    const off_t data_start = lseek(fd, data_end, SEEK_DATA);
    if (data_start < 0) return errno == ENXIO;
    if (data_start >= end) break;
    data_end = std::min(lseek(fd, data_start, SEEK_HOLE), end);
    if (data_end < data_start ||
        !read_file(fd, data_start, {start + (data_start - offset), start + (data_end - offset)})) {
      return false;
    }
  }
  return true;
}

}  // namespace dunlin::os
