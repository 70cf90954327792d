// The predefined operations on single elements, for the host's scalar loops and for GPU kernels.
// An element operation is a type with the element's packed `size`, and `combine(a, b, out)`, where
// `out` may be `a` or `b`.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda/std/complex>
#else
#include <complex>
#endif

#include "base/host_device.hpp"
#include "datatype/element_op_id.hpp"
#include "datatype/floats.hpp"

namespace dunlin::element_ops {

#ifdef __CUDACC__
using cuda::std::complex;
#else
using std::complex;
#endif

template <class T>
constexpr bool is_x87_type = std::numeric_limits<T>::digits == 64 && std::is_floating_point_v<T>;

template <class T>
DUNLIN_HOST_DEVICE T load_scalar(const std::byte* from) {
  T value;
  memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

// Padding is zeroed, so that equal values have equal bytes on every rank.
template <class T>
DUNLIN_HOST_DEVICE void store_scalar(std::byte* to, T value) {
  constexpr Bytes value_bytes = is_x87_type<T> ? 10 : sizeof(T);
  memcpy(to, &value, value_bytes);
  if constexpr (value_bytes < sizeof(T)) memset(to + value_bytes, 0, sizeof(T) - value_bytes);
}

template <OpId op, class T>
struct Scalar {
  static constexpr Bytes size = sizeof(T);

  DUNLIN_HOST_DEVICE static T apply_op(T a, T b) {
    if constexpr (op == OpId::max) return b > a ? b : a;
    if constexpr (op == OpId::min) return b < a ? b : a;
    if constexpr (op == OpId::sum) return a + b;
    // The factor keeps a narrow unsigned type from being promoted to int, which could overflow.
    if constexpr (op == OpId::prod) return 1U * a * b;
    if constexpr (op == OpId::land) return a && b;
    if constexpr (op == OpId::lor) return a || b;
    if constexpr (op == OpId::lxor) return !a != !b;
    if constexpr (op == OpId::band) return a & b;
    if constexpr (op == OpId::bor) return a | b;
    if constexpr (op == OpId::bxor) return a ^ b;
  }
  DUNLIN_HOST_DEVICE static void combine(const std::byte* a, const std::byte* b, std::byte* out) {
    store_scalar(out, apply_op(load_scalar<T>(a), load_scalar<T>(b)));
  }
};

template <class T>
struct ComplexProduct {
  static constexpr Bytes size = 2 * sizeof(T);

  DUNLIN_HOST_DEVICE static void combine(const std::byte* a, const std::byte* b, std::byte* out) {
    using Wide = complex<std::conditional_t<sizeof(T) < sizeof(float), float, T>>;
    Wide product(load_scalar<T>(a), load_scalar<T>(a + sizeof(T)));
    product *= Wide(load_scalar<T>(b), load_scalar<T>(b + sizeof(T)));
    store_scalar<T>(out, product.real());
    store_scalar<T>(out + sizeof(T), product.imag());
  }
};

// Of equal values, the lower index wins.
template <OpId op, class Value, class Index>
struct Location {
  static constexpr Bytes size = sizeof(Value) + sizeof(Index);

  DUNLIN_HOST_DEVICE static void combine(const std::byte* a, const std::byte* b, std::byte* out) {
    const auto x = load_scalar<Value>(a);
    const auto y = load_scalar<Value>(b);
    const auto i = load_scalar<Index>(a + sizeof(Value));
    const auto j = load_scalar<Index>(b + sizeof(Value));
    const bool is_second_selected = (op == OpId::maxloc ? y > x : y < x) || (x == y && j < i);
    store_scalar(out, is_second_selected ? y : x);
    store_scalar(out + sizeof(Value), is_second_selected ? j : i);
  }
};

template <class Value, class Index = int>
DUNLIN_HOST_DEVICE void visit_pair_op(OpId op, auto& visitor) {
  op == OpId::maxloc ? visitor(Location<OpId::maxloc, Value, Index>{})
                     : visitor(Location<OpId::minloc, Value, Index>{});
}

// `Wrapping` is the unsigned form of an integer T, in which overflow is defined.
template <class T, class Wrapping = T>
DUNLIN_HOST_DEVICE void visit_arithmetic_op(OpId op, auto& visitor) {
  if (op == OpId::sum) return visitor(Scalar<OpId::sum, Wrapping>{});
  if (op == OpId::prod) return visitor(Scalar<OpId::prod, Wrapping>{});
  op == OpId::max ? visitor(Scalar<OpId::max, T>{}) : visitor(Scalar<OpId::min, T>{});
}

template <class T>
DUNLIN_HOST_DEVICE void visit_real_op(const ElementOpId& id, auto& visitor) {
  if (id.group == TypeGroup::complex && id.op == OpId::prod) return visitor(ComplexProduct<T>{});
  visit_arithmetic_op<T>(id.op, visitor);
}

// Only comparisons need the sign.
template <class Signed, class Unsigned>
DUNLIN_HOST_DEVICE void visit_integer_op(OpId op, bool is_signed, auto& visitor) {
  if (op == OpId::land) return visitor(Scalar<OpId::land, Unsigned>{});
  if (op == OpId::lor) return visitor(Scalar<OpId::lor, Unsigned>{});
  if (op == OpId::lxor) return visitor(Scalar<OpId::lxor, Unsigned>{});
  if (is_signed && op == OpId::max) return visitor(Scalar<OpId::max, Signed>{});
  if (is_signed && op == OpId::min) return visitor(Scalar<OpId::min, Signed>{});
  visit_arithmetic_op<Unsigned>(op, visitor);
}

DUNLIN_HOST_DEVICE void visit_pair_op(const ElementOpId& id, auto& visitor) {
  switch (id.scalar_type) {
    case ScalarType::i16:
      return visit_pair_op<std::int16_t>(id.op, visitor);
    case ScalarType::i32:
      return visit_pair_op<std::int32_t>(id.op, visitor);
    case ScalarType::i64:
      return visit_pair_op<std::int64_t>(id.op, visitor);
    case ScalarType::f32:
      return id.has_real_index ? visit_pair_op<float, float>(id.op, visitor)
                               : visit_pair_op<float>(id.op, visitor);
    case ScalarType::f64:
      return id.has_real_index ? visit_pair_op<double, double>(id.op, visitor)
                               : visit_pair_op<double>(id.op, visitor);
#ifndef __CUDACC__
    case ScalarType::long_double:
      return visit_pair_op<long double>(id.op, visitor);
#endif
    default:
      return;
  }
}

// Calls `visitor` with the element operation of a valid `id`.
DUNLIN_HOST_DEVICE void visit_element_op(const ElementOpId& id, auto visitor) {
  using enum ScalarType;
  const ScalarType type = id.scalar_type;
  if (id.group == TypeGroup::pair) return visit_pair_op(id, visitor);
  if (id.op == OpId::band) return visitor(Scalar<OpId::band, std::uint8_t>{});
  if (id.op == OpId::bor) return visitor(Scalar<OpId::bor, std::uint8_t>{});
  if (id.op == OpId::bxor) return visitor(Scalar<OpId::bxor, std::uint8_t>{});
  switch (type) {
    case i8:
    case u8:
      return visit_integer_op<std::int8_t, std::uint8_t>(id.op, type == i8, visitor);
    case i16:
    case u16:
      return visit_integer_op<std::int16_t, std::uint16_t>(id.op, type == i16, visitor);
    case i32:
    case u32:
      return visit_integer_op<std::int32_t, std::uint32_t>(id.op, type == i32, visitor);
    case i64:
    case u64:
      return visit_integer_op<std::int64_t, std::uint64_t>(id.op, type == i64, visitor);
    case i128:
      return visit_integer_op<__int128, unsigned __int128>(id.op, true, visitor);
    case f16:
      return visit_real_op<Half>(id, visitor);
    case bf16:
      return visit_arithmetic_op<BFloat16>(id.op, visitor);
    case f32:
      return visit_real_op<float>(id, visitor);
    case f64:
      return visit_real_op<double>(id, visitor);
#ifndef __CUDACC__
    case long_double:
      return visit_real_op<long double>(id, visitor);
    case f128:
      return visit_real_op<Quad>(id, visitor);
#endif
    default:
      return;
  }
}

}  // namespace dunlin::element_ops
