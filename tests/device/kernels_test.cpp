// The device's packing and reductions, against the host's.
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "datatype/blocks.hpp"
#include "datatype/floats.hpp"
#include "datatype/random_type.hpp"
#include "device/detection.hpp"
#include "device/reduction.hpp"
#include "support/test_memory.hpp"

namespace dunlin::test {
namespace {

using ByteVector = std::vector<std::byte>;

class Kernels : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(device::is_supported()); }

  std::mt19937 random{1};
};

// Elements of a random type, in host memory and in a mirror of it.
struct RandomBuffer {
  RandomBuffer(std::mt19937& random, Ref<const Datatype> element_type, Count element_count,
               Allocator allocator)
      : type(std::move(element_type)),
        count(element_count),
        footprint(compute_footprint(*type, count)),
        skew(random() % 2 * pick_random_count(random, 0, 16)),
        expected(make_random_bytes(random, skew + footprint.size)),
        actual(expected),
        mirror(actual, allocator) {}

  Buffer make_buffer(std::byte* memory) const {
    const MemoryKind kind = device::resolve_memory_kind(memory);
    return {reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(memory) + skew - footprint.offset),
            count, type.get(), kind};
  }
  Buffer get_reference() { return make_buffer(expected.data()); }
  Buffer get_mirrored() const { return make_buffer(mirror.data()); }
  bool matches_reference() const {
    mirror.download();
    return actual == expected;
  }

  Ref<const Datatype> type;
  Count count;
  Block footprint;
  Aint skew;
  ByteVector expected;
  ByteVector actual;
  Mirror mirror;
};

bool has_overlap(std::vector<Aint> offsets) {
  std::ranges::sort(offsets);
  return std::ranges::adjacent_find(offsets) != offsets.end();
}

TEST_F(Kernels, PackAndUnpackAnyRangeOfRandomTypes) {
  for (int round = 0; round < 600; ++round) {
    const RandomDatatype random_type = make_random_type(random, round % 5);
    const Count count = pick_random_count(random, 1, 9);
    if (random_type.type->size() == 0) continue;
    RandomBuffer buffer(random, random_type.type, count,
                        round % 4 ? Allocator::device : pick_allocator());
    const Count size = buffer.get_reference().size();
    const Count offset = random() % 2 * pick_random_count(random, 0, size - 1);
    ByteVector expected(random() % 2 ? size - offset : pick_random_count(random, 0, size - offset));
    ByteVector packed(expected.size());
    pack(buffer.get_reference(), offset, expected);
    pack(buffer.get_mirrored(), offset, packed);
    ASSERT_EQ(packed, expected) << round;

    if (has_overlap(random_type.map.list_byte_offsets(count))) continue;
    packed = make_random_bytes(random, packed.size());
    unpack(buffer.get_reference(), offset, packed);
    unpack(buffer.get_mirrored(), offset, packed);
    ASSERT_TRUE(buffer.matches_reference()) << round;

    const auto strided =
        build_type(Combiner::vector, {{size}, {1}, {2}}, {Datatype::get_byte_type()});
    RandomBuffer source(random, strided, 1, pick_allocator());
    copy_packed(source.get_reference(), buffer.get_reference(), size);
    copy_packed(source.get_mirrored(), buffer.get_mirrored(), size);
    ASSERT_TRUE(buffer.matches_reference()) << round;
  }
}

TEST_F(Kernels, PackMoreThanOneChunk) {
  const auto type =
      build_type(Combiner::vector, {{100'001}, {3}, {5}}, {Datatype::get_named(TypeId::c_double)});
  RandomBuffer buffer(random, type, 1, Allocator::device);
  const ByteVector packed = make_random_bytes(random, type->size());
  unpack(buffer.get_reference(), 0, packed);
  unpack(buffer.get_mirrored(), 0, packed);
  EXPECT_TRUE(buffer.matches_reference());
  ByteVector repacked(packed.size());
  pack(buffer.get_mirrored(), 0, repacked);
  EXPECT_TRUE(repacked == packed);
}

// Random bits would include NaNs, whose payloads differ between processors.
template <class T>
void fill_reals(std::mt19937& random, ByteVector& bytes) {
  for (Bytes offset = 0; offset + sizeof(T) <= bytes.size(); offset += sizeof(T)) {
    const T value = static_cast<float>(pick_random_count(random, -999, 999)) / 7;
    std::memcpy(&bytes[offset], &value,
                std::is_same_v<T, long double> && has_x87_long_double ? 10 : sizeof value);
  }
}

void fill_operand(std::mt19937& random, RandomBuffer& buffer, ScalarType scalar_type) {
  ByteVector packed(buffer.get_reference().size());
  for (std::byte& byte : packed)
    byte = std::byte(random() % 3 == 0 && scalar_type < ScalarType::f16 ? random() : 0);
  if (scalar_type == ScalarType::f16) fill_reals<Half>(random, packed);
  if (scalar_type == ScalarType::bf16) fill_reals<BFloat16>(random, packed);
  if (scalar_type == ScalarType::f32) fill_reals<float>(random, packed);
  if (scalar_type == ScalarType::f64) fill_reals<double>(random, packed);
  if (scalar_type == ScalarType::long_double) fill_reals<long double>(random, packed);
  if (scalar_type == ScalarType::f128) fill_reals<Quad>(random, packed);
  unpack(buffer.get_reference(), 0, packed);
  unpack(buffer.get_mirrored(), 0, packed);
}

TEST_F(Kernels, ReduceEveryPredefinedTypeAsTheHostDoes) {
  int device_case_count = 0;
  for (std::uint32_t type_index = 1; type_index < type_id_count; ++type_index) {
    const Datatype& type = Datatype::get_named(static_cast<TypeId>(type_index));
    for (int op_index = 1; type.size() > 0 && op_index < std::to_underlying(OpId::replace);
         ++op_index) {
      std::optional<Reduction> reduction;
      try {
        reduction.emplace(Op::get_named(static_cast<OpId>(op_index)), type);
      } catch (const Error&) {
        continue;
      }
      device_case_count += device::make_reduce_arguments(*reduction).has_value();
      const Count count = pick_random_count(random, 1, 700);
      RandomBuffer in(random, type, count, Allocator::device);
      RandomBuffer inout(random, type, count, Allocator::device);
      for (RandomBuffer* buffer : {&in, &inout})
        fill_operand(random, *buffer, get_named_type(type.get_id()).scalar_type);
      reduction->reduce_local(in.get_reference().base, inout.get_reference().base, count);
      device::reduce_local(*reduction, in.get_mirrored(), inout.get_mirrored());
      EXPECT_TRUE(inout.matches_reference())
          << type.get_name() << ", " << reduction->get_op().get_name();
    }
  }
  EXPECT_GT(device_case_count, 300);
}

}  // namespace
}  // namespace dunlin::test
