// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "memory/copy_kernels.cpp"  // NOLINT(bugprone-suspicious-include)

#include "memory/copy_kernels.hpp"

#include <cstring>

#include "datatype/vector_targets.hpp"
#include "memory/cache_lines.hpp"
#include "memory/tuning.hpp"

// clang-format off
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace dunlin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <CopyKernel kernel>
void copy_lines(std::byte* destination, const std::byte* source, Bytes size) {
  const hn::ScalableTag<std::uint8_t> tag;
  auto* out = reinterpret_cast<std::uint8_t*>(destination);
  const auto* in = reinterpret_cast<const std::uint8_t*>(source);
  const Bytes head_bytes = get_bytes_to_next_line(destination);
  copy_bytes(destination, source, head_bytes);
  Bytes offset = head_bytes;
  for (; offset + cache_line_bytes <= size; offset += cache_line_bytes) {
    if (kernel == CopyKernel::prefetching && offset + store_prefetch_bytes < size) {
      prefetch_for_write(destination + offset + store_prefetch_bytes);
    }
#pragma GCC unroll 4
    for (Bytes index = 0; index < cache_line_bytes; index += hn::Lanes(tag)) {
      const auto bytes = hn::LoadU(tag, in + offset + index);
      if constexpr (kernel == CopyKernel::non_temporal) {
        hn::Stream(bytes, tag, out + offset + index);
      } else {
        hn::Store(bytes, tag, out + offset + index);
      }
    }
    asm volatile("");  // keeps the compiler from replacing the loop with memcpy
  }
  copy_bytes(destination + offset, source + offset, size - offset);
  if constexpr (kernel == CopyKernel::non_temporal) hwy::FlushStream();
}

}  // namespace

constexpr CopyFunctions copy_functions{copy_full_lines, copy_lines<CopyKernel::vector>,
                                       copy_lines<CopyKernel::prefetching>,
                                       copy_lines<CopyKernel::non_temporal>};

}  // namespace dunlin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dunlin {

std::span<const CopyFunctions> get_copy_function_sets() {
  static constexpr auto variants = DUNLIN_VECTOR_VARIANTS(copy_functions);
  return get_supported_variants(variants);
}

}  // namespace dunlin
#endif
