#include "memory/shared_copy.hpp"

#include <algorithm>
#include <array>

#include "memory/tuned_call.hpp"

namespace dunlin {
namespace {

struct PackTuner : ChoiceTuner {};

void pack_through_stack(const ConstBuffer& source, Bytes offset, std::span<std::byte> destination) {
  alignas(cache_line_bytes) std::array<std::byte, shared_pack_chunk_bytes> chunk;
  for (Bytes copied_bytes = 0; copied_bytes < destination.size(); copied_bytes += chunk.size()) {
    const Bytes size = std::min(chunk.size(), destination.size() - copied_bytes);
    pack_noncontiguous(source, offset + copied_bytes, {chunk.data(), size});
    copy_to_shared(&destination[copied_bytes], chunk.data(), size);
  }
}

}  // namespace

// Packing issues many small stores, which are slow on cache lines that a distant core holds. From a
// near one, a second copy costs more.
void pack_noncontiguous_to_shared(const ConstBuffer& source, Bytes offset,
                                  std::span<std::byte> destination) {
  if (destination.size() < min_full_line_copy_bytes || source.is_on_device()) {
    return pack_noncontiguous(source, offset, destination);
  }
  if (destination.size() < min_tuned_copy_bytes)
    return pack_through_stack(source, offset, destination);
  call_faster_function<PackTuner>(pack_through_stack, pack_noncontiguous, destination.size(),
                                  source, offset, destination);
}

}  // namespace dunlin
