#include "io/storage.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "io/lustre.hpp"
#include "io/tuning.hpp"
#include "os/environment.hpp"
#include "os/shared_file.hpp"

namespace dunlin::io {
namespace {

ErrorClass get_error_class(int error) {
  switch (error) {
    case ENOENT:
      return ErrorClass::no_such_file;
    case EACCES:
    case EPERM:
      return ErrorClass::access;
    case EEXIST:
      return ErrorClass::file_exists;
    case ENOSPC:
      return ErrorClass::no_space;
    case EDQUOT:
      return ErrorClass::quota;
    case EROFS:
      return ErrorClass::read_only;
    case EBUSY:
    case ETXTBSY:
      return ErrorClass::file_in_use;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
      return ErrorClass::bad_file;
    case ENOMEM:
      return ErrorClass::no_mem;
    default:
      return ErrorClass::io;
  }
}

template <class Result>
Result check_syscall(Result result, const char* action, const std::string& path) {
  if (result >= 0) return result;
  const int error = errno;
  const std::string message = format_text("cannot {} \"{}\"", action, path);
  errno = error;
  fail_with_errno(get_error_class(error), message);
}

long get_file_system_type(int fd) {
  struct statfs system{};
  return fstatfs(fd, &system) == 0 ? system.f_type : 0;
}

bool is_local_file_system(long file_system_type) {
  constexpr std::array<long, 5> local_types{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, TMPFS_MAGIC,
                                            BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};
  return std::ranges::contains(local_types, file_system_type);
}

std::string get_parent_directory(const std::string& absolute_path) {
  return absolute_path.substr(0, absolute_path.rfind('/') + 1);
}

// An NFS client caches negative lookups until the directory is opened again.
void revalidate_directory(const std::string& absolute_path) {
  const os::Fd opened(
      ::open(get_parent_directory(absolute_path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// Returns the part of `requested` that a new file at `absolute_path` can have.
Striping get_supported_striping(const std::string& absolute_path, Striping requested) {
  if (requested == Striping{}) return {};
  const os::Fd directory(::open(get_parent_directory(absolute_path).c_str(), O_PATH | O_CLOEXEC));
  if (get_file_system_type(directory.get()) != lustre::super_magic) {
    record_path_decision("striping hints", "ignored", "the file system is not Lustre");
    return {};
  }
  const Striping supported = lustre::normalize_striping(requested);
  if (supported.stripe_bytes != requested.stripe_bytes) {
    record_path_decision("hint striping_unit", "ignored",
                         "its value is not a multiple of 64 KiB below 4 GiB");
  }
  return supported;
}

}  // namespace

void Storage::open(std::string path, int flags, int permissions, Sharing sharing,
                   Striping striping) {
  path_ = std::move(path);
  absolute_path_ = os::make_absolute_path(path_);
  striping = get_supported_striping(absolute_path_, striping);
  const auto try_open = [&](int open_flags) {
    if (striping != Striping{}) {
      const int fd = lustre::create_file(path_, open_flags | O_CLOEXEC, permissions, striping);
      if (fd >= 0) return fd;
    }
    const auto call = [&] { return ::open(path_.c_str(), open_flags | O_CLOEXEC, permissions); };
    const auto fd = static_cast<int>(TEMP_FAILURE_RETRY(call()));
    if (fd >= 0 || errno != ENOENT) return fd;
    revalidate_directory(absolute_path_);
    return static_cast<int>(TEMP_FAILURE_RETRY(call()));
  };
  // Writing through a mapping requires read access, so try O_RDWR first.
  const bool write_only = (flags & O_ACCMODE) == O_WRONLY;
  int fd = try_open(write_only ? (flags & ~O_ACCMODE) | O_RDWR : flags);
  if (fd < 0 && write_only && errno == EACCES) fd = try_open(flags);
  fd_ = os::Fd(check_syscall(fd, "open", path_));
  struct stat file_status{};
  check_syscall(fstat(fd_.get(), &file_status), "stat", path_);
  if (S_ISDIR(file_status.st_mode)) fail(ErrorClass::bad_file, "\"{}\" is a directory", path_);
  is_regular_ = S_ISREG(file_status.st_mode);
  const long file_system_type = get_file_system_type(fd_.get());
  is_local_ = is_regular_ && is_local_file_system(file_system_type);

  // An NFS client writes back whole cached pages, over the bytes that other clients wrote there.
  // Its direct I/O moves exactly the bytes requested, at any alignment.
  if (is_regular_ && file_system_type == NFS_SUPER_MAGIC && (flags & O_ACCMODE) != O_RDONLY &&
      sharing == Sharing::shared) {
    check_syscall(fcntl(fd_.get(), F_SETFL, O_DIRECT), "bypass the page cache for", path_);
    record_path_decision("file access", "direct I/O",
                         "NFS does not keep its clients' caches coherent");
  }
}

FileLayout Storage::query_layout() const {
  struct stat file_status{};
  check_syscall(fstat(fd_.get(), &file_status), "stat", path_);
  const bool is_lustre = get_file_system_type(fd_.get()) == lustre::super_magic;
  return {.is_local = is_local_,
          .block_bytes = std::max<Bytes>(file_status.st_blksize, 1),
          .striping = is_lustre ? lustre::query_striping(fd_.get()) : Striping{}};
}

// A network file system may report a failed write only now.
void Storage::close() {
  const int result = ::close(fd_.release());
  if (result < 0 && errno != EINTR) check_syscall(result, "close", path_);
}

void Storage::remove(const std::string& path) {
  check_syscall(unlink(path.c_str()), "delete", path);
}

void Storage::remove() const {
  if (unlink(absolute_path_.c_str()) < 0 && errno != ENOENT) check_syscall(-1, "delete", path_);
}

Aint Storage::get_size() const {
  if (!is_local_) revalidate_attributes();
  return check_syscall(lseek(fd_.get(), 0, SEEK_END), "get the size of", path_);
}

void Storage::revalidate_attributes() const {
  struct statx attributes{};
  statx(fd_.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &attributes);
}

void Storage::invalidate_cache() const {
  if (is_local_ || !is_regular_) return;
  revalidate_attributes();
  posix_fadvise(fd_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

void Storage::resize(Aint size) const {
  check_syscall(TEMP_FAILURE_RETRY(ftruncate(fd_.get(), size)), "resize", path_);
}

void Storage::allocate(Aint size) const {
  if (size == 0) return;
  const auto call = [&] { return (errno = posix_fallocate(fd_.get(), 0, size)) ? -1 : 0; };
  check_syscall(TEMP_FAILURE_RETRY(call()), "allocate space for", path_);
}

void Storage::sync() const {
  // A device with no cache returns EINVAL.
  if (TEMP_FAILURE_RETRY(fsync(fd_.get())) < 0 && errno != EINVAL) check_syscall(-1, "sync", path_);
}

Bytes Storage::transfer(Direction direction, Aint offset, std::span<iovec> iovecs) const {
  const bool is_read = direction == Direction::read;
  Bytes completed_bytes = 0;
  while (!iovecs.empty()) {
    const auto call = [&] {
      return (is_read ? preadv : pwritev)(fd_.get(), iovecs.data(), iovecs.size(),
                                          offset + completed_bytes);
    };
    Bytes transferred_bytes =
        check_syscall(TEMP_FAILURE_RETRY(call()), is_read ? "read" : "write", path_);
    if (transferred_bytes == 0 && is_read) break;
    if (transferred_bytes == 0) {
      fail(ErrorClass::io, "pwritev wrote 0 bytes to \"{}\" at offset {}", path_,
           offset + completed_bytes);
    }
    completed_bytes += transferred_bytes;
    for (; !iovecs.empty() && transferred_bytes >= iovecs[0].iov_len; iovecs = iovecs.subspan(1)) {
      transferred_bytes -= iovecs[0].iov_len;
    }
    if (transferred_bytes) {
      iovecs[0] = {static_cast<std::byte*>(iovecs[0].iov_base) + transferred_bytes,
                   iovecs[0].iov_len - transferred_bytes};
    }
  }
  return completed_bytes;
}

Bytes Storage::transfer(Direction direction, Aint offset, std::span<std::byte> bytes) const {
  iovec single_iovec{bytes.data(), bytes.size()};
  return transfer(direction, offset, std::span(&single_iovec, 1));
}

void Storage::write_scattered(std::span<const Block> blocks, std::byte* packed) const {
  if (is_local_ && try_write_through_mapping(blocks, packed)) return;
  for (const Block& block : blocks) {
    transfer(Direction::write, block.offset, {packed, block.size});
    packed += block.size;
  }
}

// No system call writes to noncontiguous file offsets, but process_vm_readv copies to noncontiguous
// addresses of a mapping: a thousand blocks cost as much as a few writes. The kernel does the copy,
// so a full disk or a truncated file causes a short copy instead of SIGBUS. Returns false in that
// case, or if the blocks are too few or too far apart; the caller then uses plain writes.
bool Storage::try_write_through_mapping(std::span<const Block> blocks, std::byte* packed) const {
  if (blocks.size() < tuning::min_mapped_block_count) return false;
  Bytes total = blocks[0].size;
  for (std::size_t i = 1; i < blocks.size(); total += blocks[i++].size) {
    if (blocks[i].offset < blocks[i - 1].offset + static_cast<Aint>(blocks[i - 1].size)) {
      return false;
    }
  }
  const Block& last = blocks.back();
  const Aint start = blocks[0].offset - blocks[0].offset % os::get_page_size();
  const Bytes span = last.offset + last.size - start;
  if (span / blocks.size() > tuning::max_mapped_spacing_bytes) return false;

  // A mapping cannot extend the file, so write the last block first.
  transfer(Direction::write, last.offset, {packed + total - last.size, last.size});
  void* const mapping = mmap(nullptr, span, PROT_WRITE, MAP_SHARED, fd_.get(), start);
  if (mapping == MAP_FAILED) return false;
  const pid_t self = getpid();
  std::array<iovec, IOV_MAX> destinations;
  bool is_copied = true;
  for (std::size_t count = 0; is_copied && !blocks.empty(); blocks = blocks.subspan(count)) {
    iovec source{packed, 0};
    for (count = 0; count < std::min(destinations.size(), blocks.size()); ++count) {
      const Block& block = blocks[count];
      destinations[count] = {static_cast<std::byte*>(mapping) + (block.offset - start), block.size};
      source.iov_len += block.size;
    }
    is_copied = std::cmp_equal(process_vm_readv(self, destinations.data(), count, &source, 1, 0),
                               source.iov_len);
    packed += source.iov_len;
  }
  munmap(mapping, span);
  return is_copied;
}

Storage::Lock::Lock(const Storage& storage, Direction direction, Block range)
    : thread_lock_(storage.range_lock_mutex_), fd_(storage.fd_.get()), range_(range) {
  check_syscall(set_range_lock(direction == Direction::read ? F_RDLCK : F_WRLCK),
                "lock, for atomic mode,", storage.path_);
}

Storage::Lock::~Lock() { set_range_lock(F_UNLCK); }

int Storage::Lock::set_range_lock(short type) const {
  flock lock{.l_type = type,
             .l_whence = SEEK_SET,
             .l_start = range_.offset,
             .l_len = static_cast<off_t>(range_.size)};
  return TEMP_FAILURE_RETRY(fcntl(fd_, F_OFD_SETLKW, &lock));
}

}  // namespace dunlin::io
