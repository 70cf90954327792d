// The instruction sets for which Highway compiles a file. Include it before Highway's headers.
// Only those headers are used: loading libhwy calibrates a timer, which would cost every rank
// milliseconds.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#include <hwy/detect_targets.h>

#include <array>
#include <span>

// An array of the variants of `name`, widest first.
#if (HWY_TARGETS & HWY_AVX3) && (HWY_TARGETS & HWY_AVX2)
#define DUNLIN_VECTOR_VARIANTS(name) \
  std::to_array({N_AVX3::name, N_AVX2::name, HWY_STATIC_DISPATCH(name)})
#else
#define DUNLIN_VECTOR_VARIANTS(name) std::to_array({HWY_STATIC_DISPATCH(name)})
#endif

namespace dunlin {

// Those of the DUNLIN_VECTOR_VARIANTS that this CPU supports.
template <class Variant, std::size_t count>
std::span<const Variant> get_supported_variants(const std::array<Variant, count>& variants) {
#if (HWY_TARGETS & HWY_AVX3) && (HWY_TARGETS & HWY_AVX2)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                        __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return std::span(variants).last(1 + has_avx2 + has_avx512);
#else
  return variants;
#endif
}

}  // namespace dunlin
