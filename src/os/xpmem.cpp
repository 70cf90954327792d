#include "os/xpmem.hpp"

#include <unistd.h>

#include <string>
#include <utility>

#include "base/config.hpp"
#include "base/counters.hpp"
#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "os/shared_file.hpp"
#include "os/shared_library.hpp"
#include "os/tuning.hpp"

namespace dunlin::os {
namespace {

// From xpmem.h, which need not be installed.
struct XpmemAddress {
  std::int64_t access_id;
  off_t offset;
};
constexpr int permit_by_mode = 1;
constexpr int read_and_write = 2;
constexpr std::size_t max_segment_bytes = SIZE_MAX;

Counter attachment_counter("xpmem_attachments",
                           "Ranges of other ranks' memory attached through XPMEM");

struct XpmemFunctions {
  using Make = std::int64_t(void* start, std::size_t size, int permit_type, void* access_id);
  using Get = std::int64_t(std::int64_t segment, int flags, int permit_type, void* access_id);
  using Attach = void*(XpmemAddress address, std::size_t size, void* address_hint);

  Make* make;
  Get* get;
  Attach* attach;
};

void* get_owner_only_mode() { return reinterpret_cast<void*>(0600); }

// Null if XPMEM is unavailable or disabled.
const XpmemFunctions* load_xpmem_functions() {
  const Config& config = get_config();
  const bool is_automatic = config.xpmem == "auto";
  if (config.xpmem == "off" || config.forced_copy_method == CopyMethod::pipelined) return nullptr;
  if (is_automatic && access("/dev/xpmem", R_OK | W_OK) != 0) return nullptr;
  try {
    static const XpmemFunctions functions = [&] {
      const SharedLibrary file(is_automatic ? "libxpmem.so.0" : config.xpmem.c_str());
      return XpmemFunctions{file.get_function<XpmemFunctions::Make>("xpmem_make"),
                            file.get_function<XpmemFunctions::Get>("xpmem_get"),
                            file.get_function<XpmemFunctions::Attach>("xpmem_attach")};
    }();
    return &functions;
  } catch (const Error& error) {
    if (!is_automatic) throw;
    record_path_decision("mapping private buffers", "unavailable", error.message);
    return nullptr;
  }
}

}  // namespace

XpmemSegment export_xpmem_segment() {
  const XpmemFunctions* xpmem = load_xpmem_functions();
  if (!xpmem) return XpmemSegment::none;
  const std::int64_t segment =
      xpmem->make(nullptr, max_segment_bytes, permit_by_mode, get_owner_only_mode());
  record_path_decision(
      "mapping private buffers", segment > 0 ? "XPMEM" : "unavailable",
      segment > 0 ? "its library and kernel module are available" : "xpmem_make failed");
  return segment > 0 ? XpmemSegment{segment} : XpmemSegment::none;
}

XpmemCache::~XpmemCache() {
  const Attachment* attachment = attachment_list_.load(std::memory_order_relaxed);
  while (attachment) delete std::exchange(attachment, attachment->next);
}

bool XpmemCache::try_open_segment(XpmemSegment segment) {
  if (segment == XpmemSegment::none) return false;
  if (access_id_.load(std::memory_order_relaxed) == 0) {
    const std::scoped_lock lock(mutex_);
    if (access_id_.load(std::memory_order_relaxed) == 0) {
      const XpmemFunctions* xpmem = load_xpmem_functions();
      access_id_.store(xpmem ? xpmem->get(static_cast<std::int64_t>(segment), read_and_write,
                                          permit_by_mode, get_owner_only_mode())
                             : -1,
                       std::memory_order_relaxed);
    }
  }
  return access_id_.load(std::memory_order_relaxed) > 0;
}

std::byte* XpmemCache::map_range(XpmemSegment segment, Aint address, Bytes size) {
  const auto begin = static_cast<Bytes>(address);
  const Bytes end = begin + (size ? size : 1);
  if (std::byte* cached = find_attachment(begin, end)) return cached;
  if (!try_open_segment(segment)) return nullptr;
  const std::scoped_lock lock(mutex_);
  // A coarse attachment can extend past the top of the address space, where the stack is.
  for (const Bytes unit : {attachment_granularity, get_page_size()}) {
    if (find_attachment(begin, end) || try_attach_range(begin / unit * unit, round_up(end, unit))) {
      break;
    }
  }
  return find_attachment(begin, end);
}

std::byte* XpmemCache::find_attachment(Bytes begin, Bytes end) const {
  for (const Attachment* attachment = attachment_list_.load(std::memory_order_acquire); attachment;
       attachment = attachment->next) {
    if (attachment->begin <= begin && end <= attachment->end) {
      return attachment->local_address + (begin - attachment->begin);
    }
  }
  return nullptr;
}

bool XpmemCache::try_attach_range(Bytes begin, Bytes end) {
  const XpmemFunctions* xpmem = load_xpmem_functions();
  if (!xpmem) return false;
  void* local_address =
      xpmem->attach({access_id_.load(std::memory_order_relaxed), static_cast<off_t>(begin)},
                    end - begin, nullptr);
  if (reinterpret_cast<std::intptr_t>(local_address) == -1) return false;
  attachment_counter.add();
  attachment_list_.store(new Attachment{begin, end, static_cast<std::byte*>(local_address),
                                        attachment_list_.load(std::memory_order_relaxed)},
                         std::memory_order_release);
  return true;
}

}  // namespace dunlin::os
