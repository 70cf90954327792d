// A mock of libxpmem for ranks in one process, where an attachment is the memory itself. It rejects
// the arguments that the real library rejects.
#include <sys/types.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace {

constexpr std::int64_t segment = 0x5e6;
constexpr std::int64_t permit = 0x9e4;
constexpr int permit_by_mode = 1;
constexpr std::uint64_t top_of_address_space = (std::uint64_t{1} << 48) - 4096;

}  // namespace

struct XpmemAddress {
  std::int64_t permit;
  off_t offset;
};

#pragma GCC visibility push(default)
extern "C" {

std::int64_t xpmem_make(void* start, std::size_t size, int permit_type, void* mode) {
  const bool is_entire_address_space = start == nullptr && size == SIZE_MAX;
  const bool for_this_user = reinterpret_cast<std::uintptr_t>(mode) == 0600;
  return is_entire_address_space && permit_type == permit_by_mode && for_this_user ? segment : -1;
}

std::int64_t xpmem_get(std::int64_t segment_id, int flags, int permit_type, void* /*mode*/) {
  return segment_id == segment && (flags == 1 || flags == 2) && permit_type == permit_by_mode
             ? permit
             : -1;
}

void* xpmem_attach(XpmemAddress address, std::size_t size, void* fixed_address) {
  const bool valid = address.permit == permit && fixed_address == nullptr && size > 0 &&
                     address.offset % getpagesize() == 0 &&
                     address.offset + size <= top_of_address_space;
  return reinterpret_cast<void*>(valid ? address.offset : -1);
}
}
#pragma GCC visibility pop
