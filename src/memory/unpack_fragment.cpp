#include "memory/unpack_fragment.hpp"

#include <algorithm>

#include "memory/tuned_call.hpp"
#include "memory/tuned_copy.hpp"
#include "os/cpu_cache.hpp"

namespace dunlin {
namespace {

struct UnpackTuner : ChoiceTuner {};

// Prefetches the next page before it unpacks the current one, since unpacking may take too many
// instructions per cache line to keep many cross-core misses in flight. Where the hardware
// prefetches well enough, as on AMD family 25, this is up to a quarter slower.
void unpack_with_prefetch(const Buffer& destination, Bytes offset,
                          std::span<const std::byte> fragment) {
  const Bytes size = fragment.size();
  for (Bytes copied_bytes = 0, prefetched_bytes = 0; copied_bytes < size;
       copied_bytes += unpack_prefetch_bytes) {
    for (; prefetched_bytes < std::min(size, copied_bytes + 2 * unpack_prefetch_bytes);
         prefetched_bytes += cache_line_bytes) {
      __builtin_prefetch(&fragment[prefetched_bytes]);
    }
    unpack_noncontiguous(
        destination, offset + copied_bytes,
        fragment.subspan(copied_bytes, std::min(unpack_prefetch_bytes, size - copied_bytes)));
  }
}

}  // namespace

bool exceeds_last_level_cache(Bytes size) {
  return size >= min_non_temporal_bytes && size >= os::get_last_level_cache_bytes();
}

void unpack_large(const Buffer& destination, Bytes offset, std::span<const std::byte> fragment,
                  StoreMode store_mode) {
  if (destination.is_on_device()) return unpack_noncontiguous(destination, offset, fragment);
  if (!destination.is_contiguous()) {
    if (fragment.size() < min_tuned_copy_bytes)
      return unpack_with_prefetch(destination, offset, fragment);
    return call_faster_function<UnpackTuner>(unpack_noncontiguous, unpack_with_prefetch,
                                             fragment.size(), destination, offset, fragment);
  }
  if (store_mode == StoreMode::non_temporal || exceeds_last_level_cache(destination.size())) {
    return copy_non_temporal(destination.data() + offset, fragment.data(), fragment.size());
  }
  copy_with_tuned_kernel(CopyTarget::local, destination.data() + offset, fragment.data(),
                         fragment.size());
}

}  // namespace dunlin
