// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datatype/vector_kernels.cpp"  // NOLINT(bugprone-suspicious-include)

#include <array>

#include "datatype/kernels.hpp"
#include "datatype/tuning.hpp"
#include "datatype/vector_targets.hpp"

// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace dunlin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <OpId op, class D, class V>
HWY_INLINE V apply_op(D d, V a, V b) {
  // Min and Max treat NaN and zeros differently on each CPU; a comparison does not.
  constexpr bool is_floating_point = hwy::IsFloat<hn::TFromD<D>>();
  if constexpr (op == OpId::max && is_floating_point) {
    return hn::IfThenElse(hn::Gt(b, a), b, a);
  } else if constexpr (op == OpId::min && is_floating_point) {
    return hn::IfThenElse(hn::Lt(b, a), b, a);
  } else if constexpr (op == OpId::max) {
    return hn::Max(a, b);
  } else if constexpr (op == OpId::min) {
    return hn::Min(a, b);
  } else if constexpr (op == OpId::sum) {
    return hn::Add(a, b);
  } else if constexpr (op == OpId::prod) {
    return hn::Mul(a, b);
  } else if constexpr (op == OpId::band) {
    return hn::And(a, b);
  } else if constexpr (op == OpId::bor) {
    return hn::Or(a, b);
  } else if constexpr (op == OpId::bxor) {
    return hn::Xor(a, b);
  } else {
    const V x = hn::Min(a, hn::Set(d, 1));
    const V y = hn::Min(b, hn::Set(d, 1));
    return op == OpId::land ? hn::And(x, y) : op == OpId::lor ? hn::Or(x, y) : hn::Xor(x, y);
  }
}

template <OpId op, class D, class T = hn::TFromD<D>>
HWY_INLINE void reduce_vector(D d, const std::byte* a, const std::byte* b, std::byte* out,
                              Bytes offset) {
  const auto x = hn::LoadU(d, reinterpret_cast<const T*>(a + offset));
  const auto y = hn::LoadU(d, reinterpret_cast<const T*>(b + offset));
  hn::StoreU(apply_op<op>(d, x, y), d, reinterpret_cast<T*>(out + offset));
}

// Advances `offset` while full vectors of tag D remain.
template <OpId op, class D>
HWY_INLINE void reduce_vectors(D d, const std::byte* a, const std::byte* b, std::byte* out,
                               Bytes& offset, Bytes size) {
  using datatype_tuning::reduction_prefetch_bytes;
  const Bytes step = hn::Lanes(d) * sizeof(hn::TFromD<D>);
  for (; offset + reduction_prefetch_bytes < size; offset += cache_line_bytes) {
    __builtin_prefetch(a + offset + reduction_prefetch_bytes);
    __builtin_prefetch(b + offset + reduction_prefetch_bytes);
#pragma GCC unroll 4
    for (Bytes index = 0; index < cache_line_bytes; index += step)
      reduce_vector<op>(d, a, b, out, offset + index);
  }
  for (; offset + step <= size; offset += step) reduce_vector<op>(d, a, b, out, offset);
}

template <OpId op, class T>
void reduce_elements(const void* first, const void* second, void* result, Bytes size) {
  const auto* a = static_cast<const std::byte*>(first);
  const auto* b = static_cast<const std::byte*>(second);
  auto* out = static_cast<std::byte*>(result);
  Bytes offset = 0;
  if (size >= 16) {
    reduce_vectors<op>(hn::ScalableTag<T>(), a, b, out, offset, size);
    for (; offset + 16 <= size; offset += 16)
      reduce_vector<op>(hn::FixedTag<T, 16 / sizeof(T)>(), a, b, out, offset);
  }
  for (const hn::CappedTag<T, 1> single_lane; offset < size; offset += sizeof(T)) {
    T x;
    T y;
    std::memcpy(&x, a + offset, sizeof x);
    std::memcpy(&y, b + offset, sizeof y);
    y = hn::GetLane(apply_op<op>(single_lane, hn::Set(single_lane, x), hn::Set(single_lane, y)));
    std::memcpy(out + offset, &y, sizeof y);
  }
}

// Only comparisons need the sign, and bitwise operations need no width.
template <class T>
Kernel select_kernel(OpId op) {
  if (op == OpId::max) return reduce_elements<OpId::max, T>;
  if (op == OpId::min) return reduce_elements<OpId::min, T>;
  if constexpr (hwy::IsFloat<T>()) {
    return op == OpId::sum ? reduce_elements<OpId::sum, T> : reduce_elements<OpId::prod, T>;
  } else {
    using U = hwy::MakeUnsigned<T>;
    if (op == OpId::sum) return reduce_elements<OpId::sum, U>;
    if (op == OpId::land) return reduce_elements<OpId::land, U>;
    if (op == OpId::lor) return reduce_elements<OpId::lor, U>;
    if (op == OpId::lxor) return reduce_elements<OpId::lxor, U>;
    if constexpr (sizeof(T) == 2 || sizeof(T) == 4) return reduce_elements<OpId::prod, U>;
    return nullptr;
  }
}

}  // namespace

Kernel find_vector_kernel(OpId op, ScalarType scalar_type) {
  if (op == OpId::band) return reduce_elements<OpId::band, std::uint8_t>;
  if (op == OpId::bor) return reduce_elements<OpId::bor, std::uint8_t>;
  if (op == OpId::bxor) return reduce_elements<OpId::bxor, std::uint8_t>;
  switch (scalar_type) {
    case ScalarType::i8:
      return select_kernel<std::int8_t>(op);
    case ScalarType::i16:
      return select_kernel<std::int16_t>(op);
    case ScalarType::i32:
      return select_kernel<std::int32_t>(op);
    case ScalarType::i64:
      return select_kernel<std::int64_t>(op);
    case ScalarType::u8:
      return select_kernel<std::uint8_t>(op);
    case ScalarType::u16:
      return select_kernel<std::uint16_t>(op);
    case ScalarType::u32:
      return select_kernel<std::uint32_t>(op);
    case ScalarType::u64:
      return select_kernel<std::uint64_t>(op);
    case ScalarType::f32:
      return select_kernel<float>(op);
    case ScalarType::f64:
      return select_kernel<double>(op);
    default:
      return nullptr;
  }
}

}  // namespace dunlin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dunlin {

std::span<const KernelLookup> get_vector_kernel_lookups() {
  static constexpr auto variants = DUNLIN_VECTOR_VARIANTS(find_vector_kernel);
  return get_supported_variants(variants);
}

}  // namespace dunlin
#endif
