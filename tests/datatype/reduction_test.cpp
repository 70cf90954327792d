#include <gtest/gtest.h>

#include <complex>

#include "base/error.hpp"
#include "datatype/floats.hpp"
#include "datatype/kernels.hpp"
#include "datatype/random_type.hpp"

namespace dunlin::test {
namespace {

template <class T>
T compute_reference(OpId op, T a, T b) {
  if (op == OpId::max) return b > a ? b : a;
  if (op == OpId::min) return b < a ? b : a;
  if constexpr (std::is_floating_point_v<T>) {
    return op == OpId::sum ? a + b : a * b;
  } else {
    const unsigned __int128 x = a, y = b;  // NOLINT(bugprone-signed-char-misuse): they are numbers
    switch (op) {
      case OpId::sum:
        return x + y;
      case OpId::prod:
        return x * y;
      case OpId::land:
        return a && b;
      case OpId::lor:
        return a || b;
      case OpId::lxor:
        return !a != !b;
      case OpId::band:
        return a & b;
      case OpId::bor:
        return a | b;
      default:
        return a ^ b;
    }
  }
}

// Random bits, with many zeros; floats get a NaN only in `a`, as two would leave the payload open.
template <class T>
T make_random_operand(std::mt19937& random, bool first) {
  T value;
  std::memcpy(&value, make_random_bytes(random, sizeof value).data(), sizeof value);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) value = 1;
    if (random() % 8 == 0) return first ? std::numeric_limits<T>::quiet_NaN() : -T{0};
  }
  return random() % 4 ? value : 0;
}

// At every length up to a few vectors, misaligned, into a third buffer and into each operand.
template <class T>
void check_kernel(Kernel kernel, OpId op) {
  std::mt19937 random(static_cast<unsigned>(op));
  for (Bytes count = 0; count < 150 / sizeof(T) + 3; ++count) {
    const Bytes size = count * sizeof(T);
    std::array<std::vector<std::byte>, 3> buffers;
    buffers.fill(std::vector(size + 2, std::byte{0x5a}));
    std::vector<std::byte> expected = buffers[0];
    for (Bytes offset = 1; offset <= size; offset += sizeof(T)) {
      const T a = make_random_operand<T>(random, true);
      const T b = make_random_operand<T>(random, false);
      const T result = compute_reference(op, a, b);
      std::memcpy(&buffers[0][offset], &a, sizeof a);
      std::memcpy(&buffers[1][offset], &b, sizeof b);
      std::memcpy(&expected[offset], &result, sizeof result);
    }
    for (int out = 0; out < 3; ++out) {
      auto copies = buffers;
      kernel(&copies[0][1], &copies[1][1], &copies[out][1], size);
      ASSERT_TRUE(copies[out] == expected) << Op::get_named(op).get_name() << " of " << count;
    }
  }
}

template <class T>
void check_type(TypeId id) {
  SCOPED_TRACE(get_named_type(id).name);
  const OpId last = std::is_floating_point_v<T> ? OpId::prod : OpId::bxor;
  for (auto op = OpId::max; op <= last; op = static_cast<OpId>(static_cast<int>(op) + 1)) {
    check_kernel<T>(Reduction(Op::get_named(op), Datatype::get_named(id)).get_kernel(), op);
    for (const KernelLookup lookup : get_vector_kernel_lookups()) {
      if (const Kernel kernel = lookup(op, get_named_type(id).scalar_type)) {
        check_kernel<T>(kernel, op);
      }
    }
  }
}

template <class T>
T reduce_scalars(OpId op, TypeId id, T a, T b) {
  Reduction(Op::get_named(op), Datatype::get_named(id)).reduce_local(&a, &b, 1);
  return b;
}

TEST(Kernels, MatchAScalarReferenceOnEveryInstructionSet) {
  check_type<std::int8_t>(TypeId::int8);
  check_type<std::uint8_t>(TypeId::uint8);
  check_type<short>(TypeId::c_short);
  check_type<unsigned short>(TypeId::c_unsigned_short);
  check_type<int>(TypeId::c_int);
  check_type<unsigned>(TypeId::c_unsigned);
  check_type<long>(TypeId::c_long);
  check_type<unsigned long>(TypeId::c_unsigned_long);
  check_type<__int128>(TypeId::integer16);
  check_type<float>(TypeId::c_float);
  check_type<double>(TypeId::c_double);
}

TEST(Kernels, CoverWideAndComplexNumbers) {
  EXPECT_EQ(reduce_scalars(OpId::sum, TypeId::c_long_double, 0x1p63L, 1.0L), 0x1p63L + 1);
  EXPECT_TRUE(reduce_scalars<Quad>(OpId::sum, TypeId::real16, 0x1p100, 1) - Quad{0x1p100} == 1);
  using Complex = std::complex<double>;
  EXPECT_EQ(reduce_scalars<Complex>(OpId::sum, TypeId::c_double_complex, {1, 2}, {3, 4}),
            Complex(4, 6));
  EXPECT_EQ(reduce_scalars<Complex>(OpId::prod, TypeId::complex16, {1, 2}, {3, 4}),
            Complex(-5, 10));
  using Wide = std::complex<long double>;
  EXPECT_EQ(reduce_scalars<Wide>(OpId::prod, TypeId::c_long_double_complex, {1, 2}, {3, 4}),
            Wide(-5, 10));
}

TEST(Kernels, ShortFloatsRoundToNearestEven) {
  for (std::uint16_t bits = 0; bits <= 0x7c00; ++bits) {
    const float value = std::bit_cast<Half>(bits);
    ASSERT_EQ(std::bit_cast<std::uint16_t>(Half(-value)), bits | 0x8000);
  }
  EXPECT_EQ(float{std::bit_cast<Half>(std::uint16_t{0x3c00})}, 1);
  EXPECT_EQ(float{reduce_scalars<Half>(OpId::sum, TypeId::c_float16, 2048.F, 1.F)}, 2048);
  EXPECT_EQ(float{reduce_scalars<Half>(OpId::sum, TypeId::real2, 2048.F, 3.F)}, 2052);
  EXPECT_TRUE(std::isinf(float{reduce_scalars<Half>(OpId::prod, TypeId::real2, 300.F, 300.F)}));
  EXPECT_EQ(float{reduce_scalars<BFloat16>(OpId::sum, TypeId::bfloat16, 256.F, 3.F)}, 260);
}

TEST(Kernels, LocationsPreferTheLowerIndexAndKeepPadding) {
  struct Pair {
    short value;
    short padding;
    int index;
    bool operator==(const Pair&) const = default;
  };
  const TypeId id = TypeId::short_int;
  EXPECT_EQ(reduce_scalars<Pair>(OpId::minloc, id, {-1, 1, 7}, {2, 9, 3}), (Pair{-1, 9, 7}));
  EXPECT_EQ(reduce_scalars<Pair>(OpId::maxloc, id, {-1, 1, 7}, {2, 9, 3}), (Pair{2, 9, 3}));
  EXPECT_EQ(reduce_scalars<Pair>(OpId::maxloc, id, {2, 1, 7}, {2, 9, 3}), (Pair{2, 9, 3}));
  EXPECT_EQ(reduce_scalars<Pair>(OpId::minloc, id, {2, 1, 1}, {2, 9, 3}), (Pair{2, 9, 1}));
}

TEST(Reduction, RejectsUndefinedOpAndTypeCombinations) {
  const auto mixed =
      build_type(Combiner::structure, {{2}, {1, 1}, {0, 8}},
                 {Datatype::get_named(TypeId::c_int), Datatype::get_named(TypeId::c_float)});
  EXPECT_THROW(Reduction(Op::get_named(OpId::sum), *mixed), Error);
  EXPECT_THROW(Reduction(Op::get_named(OpId::sum), Datatype::get_byte_type()), Error);
  EXPECT_THROW(Reduction(Op::get_named(OpId::band), Datatype::get_named(TypeId::c_float)), Error);
  EXPECT_THROW(Reduction(Op::get_named(OpId::max), Datatype::get_named(TypeId::complex)), Error);
  EXPECT_THROW(Reduction(Op::get_named(OpId::minloc), Datatype::get_named(TypeId::c_int)), Error);
  EXPECT_THROW(check_reduction_op(Op::get_named(OpId::replace)), Error);
}

TEST(Reduction, EqualComparesWholeMessages) {
  const Reduction equal(Op::get_named(OpId::equal), Datatype::get_byte_type());
  const auto flag = [&](std::array<std::uint64_t, 2> a, std::array<std::uint64_t, 2> b) {
    equal.combine(&a, &b, &a, sizeof a);
    return a[0];
  };
  EXPECT_EQ(equal.get_element_size(1000), 1000U);
  EXPECT_EQ(flag({1, 5}, {1, 5}), 1U);
  EXPECT_EQ(flag({1, 5}, {1, 6}), 0U);
  EXPECT_EQ(flag({0, 5}, {1, 5}), 0U);
  EXPECT_EQ(flag({0, 5}, {0, 5}), 0U);
}

// Each element is one int at its true lower bound.
void subtract_operands(UserFunction::Pointer /*function*/, const void* in, void* inout, Count count,
                       const Datatype& type) {
  EXPECT_LE(count, 100);
  for (Count i = 0; i < count; ++i) {
    const Aint offset = (type.get_true_lower_bound() + i * type.get_extent()) / Aint{sizeof(int)};
    int& value = static_cast<int*>(inout)[offset];
    value = static_cast<const int*>(in)[offset] - value;
  }
}

TEST(Reduction, UserFunctionsKeepOperandOrderInAnyLayout) {
  const auto op = make_ref<Op>(UserFunction{subtract_operands, nullptr, 100}, false);
  const Datatype& int_type = Datatype::get_named(TypeId::c_int);
  const auto shifted = build_type(Combiner::hindexed, {{1}, {1}, {-24}}, {int_type});
  const auto negative_extent = build_type(Combiner::resized, {{0}, {-12}}, {shifted});
  for (const Datatype* type :
       std::array<const Datatype*, 3>{&int_type, &*shifted, &*negative_extent}) {
    for (int out = 0; out < 3; ++out) {
      std::array<std::vector<int>, 3> data;
      for (int i = 0; i < 20000; ++i) {
        for (int k = 0; k < 3; ++k) data[k].push_back(i * (5 - 3 * k));
      }
      Reduction(*op, *type).combine(data[0].data(), data[1].data(), data[out].data(), 80000);
      for (int i = 0; i < 20000; ++i) ASSERT_EQ(data[out][i], 3 * i);
    }
  }
}

TEST(Reduction, DerivedTypesWriteOnlyTheTypeMap) {
  const auto type =
      build_type(Combiner::vector, {{3000}, {2}, {3}}, {Datatype::get_named(TypeId::c_int)});
  const std::vector<int> in(9000, 5);
  std::vector<int> inout(9000, 1);
  Reduction(Op::get_named(OpId::sum), *type).reduce_local(in.data(), inout.data(), 1);
  for (int i = 0; i < 9000; ++i) ASSERT_EQ(inout[i], i % 3 == 2 ? 1 : 6);
}

}  // namespace
}  // namespace dunlin::test
