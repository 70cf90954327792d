#include "io/lustre.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <optional>
#include <vector>

#include "base/path_decisions.hpp"

namespace dunlin::io::lustre {
namespace {

constexpr unsigned long set_stripe_ioctl = _IOW('f', 154, long);  // LL_IOC_LOV_SETSTRIPE
constexpr int delay_create_flags = O_NOCTTY | O_ASYNC;            // O_LOV_DELAY_CREATE
constexpr std::uint32_t plain_magic = 0x0BD10BD0;                 // LOV_USER_MAGIC_V1
constexpr std::uint32_t pool_magic = 0x0BD30BD0;                  // LOV_USER_MAGIC_V3
constexpr std::uint32_t composite_magic = 0x0BD60BD0;             // LOV_USER_MAGIC_COMP_V1
constexpr std::uint32_t raid0_pattern = 0x1;                      // LOV_PATTERN_RAID0
constexpr std::uint32_t extension_flag = 0x40;                    // LCME_FL_EXTENSION
constexpr std::uint16_t any_first_target = 0xffff;                // LOV_OFFSET_DEFAULT
constexpr Bytes min_stripe_bytes = 64_KiB;                        // LOV_MIN_STRIPE_SIZE
constexpr int max_stripe_count = 2000;                            // LOV_MAX_STRIPE_COUNT

// `lov_user_md_v1`, which is also the prefix of `lov_user_md_v3`.
struct PlainHeader {
  std::uint32_t magic;
  std::uint32_t pattern;
  std::array<std::uint64_t, 2> object_id;
  std::uint32_t stripe_bytes;
  std::uint16_t stripe_count;
  std::uint16_t first_target;
};

// `lov_comp_md_v1`. Its entries follow it.
struct CompositeHeader {
  std::uint32_t magic;
  std::uint32_t size;
  std::uint32_t generation;
  std::uint16_t flags;
  std::uint16_t entry_count;
  std::array<std::byte, 16> unused;
};

// `lov_comp_md_entry_v1`.
struct ComponentEntry {
  std::uint32_t id;
  std::uint32_t flags;
  std::uint64_t start_offset;
  std::uint64_t end_offset;
  std::uint32_t layout_offset;  // of its PlainHeader in the attribute
  std::uint32_t layout_bytes;
  std::array<std::byte, 16> unused;
};

static_assert(sizeof(CompositeHeader) == 32 && sizeof(ComponentEntry) == 48);

template <class T>
std::optional<T> read_struct(std::span<const std::byte> bytes, Bytes offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return {};
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

bool is_valid_stripe_size(Bytes size) {
  return size > 0 && size % min_stripe_bytes == 0 && size <= UINT32_MAX;
}

// A component without objects may have a count that stands for "all targets".
Striping decode_plain_layout(std::span<const std::byte> attribute, Bytes offset) {
  const auto header = read_struct<PlainHeader>(attribute, offset);
  if (!header || (header->magic != plain_magic && header->magic != pool_magic) ||
      !(header->pattern & raid0_pattern) || !is_valid_stripe_size(header->stripe_bytes)) {
    return {};
  }
  return {header->stripe_bytes,
          header->stripe_count <= max_stripe_count ? header->stripe_count : 0};
}

}  // namespace

Striping normalize_striping(Striping requested) {
  return {is_valid_stripe_size(requested.stripe_bytes) ? requested.stripe_bytes : 0,
          std::clamp<std::int64_t>(requested.stripe_count, 0, max_stripe_count)};
}

LayoutRequest encode_layout(Striping striping) {
  return std::bit_cast<LayoutRequest>(
      PlainHeader{.magic = plain_magic,
                  .pattern = raid0_pattern,
                  .object_id = {},
                  .stripe_bytes = static_cast<std::uint32_t>(striping.stripe_bytes),
                  .stripe_count = static_cast<std::uint16_t>(striping.stripe_count),
                  .first_target = any_first_target});
}

Striping decode_layout(std::span<const std::byte> attribute) {
  const auto header = read_struct<CompositeHeader>(attribute, 0);
  if (!header || header->magic != composite_magic) return decode_plain_layout(attribute, 0);
  Striping last_striping;
  std::optional<std::uint64_t> last_start_offset;
  for (Bytes index = 0; index < header->entry_count; ++index) {
    const auto entry = read_struct<ComponentEntry>(
        attribute, sizeof(CompositeHeader) + index * sizeof(ComponentEntry));
    if (!entry) return {};
    // An extension component only reserves a range for the component before it.
    if ((entry->flags & extension_flag) || entry->start_offset <= last_start_offset) continue;
    if (const Striping striping = decode_plain_layout(attribute, entry->layout_offset);
        striping.stripe_bytes != 0) {
      last_striping = striping;
      last_start_offset = entry->start_offset;
    }
  }
  return last_striping;
}

int create_file(const std::string& path, int flags, int permissions, Striping striping) {
  const int fd = TEMP_FAILURE_RETRY(
      open(path.c_str(), flags | O_CREAT | O_EXCL | delay_create_flags, permissions));
  if (fd < 0) return fd;
  // Lustre writes the resulting layout back, and one with a pool name is larger than the request.
  std::array<LayoutRequest, 2> argument{encode_layout(striping)};
  if (ioctl(fd, set_stripe_ioctl, argument.data()) == 0) return fd;
  record_path_decision("striping hints", "ignored",
                       std::string("LL_IOC_LOV_SETSTRIPE failed: ") + std::strerror(errno));
  // The file has no objects to write to until an open without `delay_create_flags`.
  close(fd);
  return TEMP_FAILURE_RETRY(open(path.c_str(), flags & ~O_EXCL, permissions));
}

Striping query_striping(int fd) {
  std::vector<std::byte> attribute(XATTR_SIZE_MAX);
  const ssize_t size = fgetxattr(fd, "lustre.lov", attribute.data(), attribute.size());
  return size < 0 ? Striping{} : decode_layout(std::span(attribute).first(size));
}

}  // namespace dunlin::io::lustre
