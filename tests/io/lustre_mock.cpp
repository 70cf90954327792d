#include "io/lustre_mock.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>

namespace dunlin::test::lustre_mock {

bool is_striping_restricted = false;
std::vector<std::pair<std::size_t, std::size_t>> writes;

namespace {

// Lustre's lov_user_md_v1.
struct Layout {
  std::uint32_t magic = 0x0BD10BD0;
  std::uint32_t pattern = 1;
  std::array<std::uint64_t, 2> object_id{};
  std::uint32_t stripe_bytes = default_stripe_bytes;
  std::uint16_t stripe_count = default_stripe_count;
  std::uint16_t first_target = 0xffff;
};

std::map<std::string, Layout> layout_by_path;

std::string get_path(int fd) {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), error);
}

bool is_on_lustre(int fd) { return get_path(fd).contains(directory_name); }

// O_ASYNC is the part of O_LOV_DELAY_CREATE that a descriptor keeps.
bool is_creation_delayed(int fd) { return (fcntl(fd, F_GETFL) & O_ASYNC) != 0; }

int fail_with(int error) {
  errno = error;
  return -1;
}

int set_layout(int fd, const void* argument) {
  Layout layout;
  std::memcpy(&layout, argument, sizeof layout);
  if (is_striping_restricted) return fail_with(EACCES);
  if (!is_creation_delayed(fd)) return fail_with(EEXIST);
  if (layout.magic != Layout().magic || layout.stripe_bytes % 65536 != 0) return fail_with(EINVAL);
  if (layout.stripe_bytes == 0) layout.stripe_bytes = default_stripe_bytes;
  layout.stripe_count = std::clamp(layout.stripe_count, default_stripe_count, target_count);
  layout_by_path[get_path(fd)] = layout;
  return 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int fstatfs(int fd, struct statfs* result) noexcept {
  if (syscall(SYS_fstatfs, fd, result) < 0) return -1;
  if (is_on_lustre(fd)) result->f_type = 0x0BD00BD0;
  return 0;
}

extern "C" [[gnu::visibility("default")]] int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (request == _IOW('f', 154, long) && is_on_lustre(fd)) return set_layout(fd, argument);
  return syscall(SYS_ioctl, fd, request, argument);
}

extern "C" [[gnu::visibility("default")]] ssize_t fgetxattr(int fd, const char* name, void* value,
                                                            size_t size) noexcept {
  if (std::string_view(name) != "lustre.lov" || !is_on_lustre(fd)) {
    return syscall(SYS_fgetxattr, fd, name, value, size);
  }
  if (size < sizeof(Layout)) return fail_with(ERANGE);
  std::memcpy(value, &layout_by_path[get_path(fd)], sizeof(Layout));
  return sizeof(Layout);
}

extern "C" [[gnu::visibility("default")]] ssize_t pwritev(int fd, const iovec* iovecs, int count,
                                                          off_t offset) {
  if (is_on_lustre(fd) && is_creation_delayed(fd) && !layout_by_path.contains(get_path(fd))) {
    return fail_with(EBADF);
  }
  const ssize_t size = pwritev2(fd, iovecs, count, offset, 0);
  if (size > 0 && is_on_lustre(fd)) writes.emplace_back(offset, size);
  return size;
}

}  // namespace dunlin::test::lustre_mock
