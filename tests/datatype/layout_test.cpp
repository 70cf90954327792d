#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.hpp"
#include "datatype/blocks.hpp"
#include "datatype/external32.hpp"
#include "datatype/random_type.hpp"
#include "datatype/signature.hpp"

namespace dunlin::test {
namespace {

using ByteVector = std::vector<std::byte>;

// Elements of a random type in random memory, with a margin around them.
struct Sample : RandomDatatype {
  explicit Sample(unsigned seed) : random(seed) {
    static_cast<RandomDatatype&>(*this) = make_random_type(random, 1 + seed % 4);
    count = pick_random_count(random, 1, std::clamp<Count>(4000 / (type->size() + 1), 2, 80));
    offsets = map.list_byte_offsets(count);
    const auto [low, high] = std::ranges::minmax_element(offsets);
    origin = 64 - (offsets.empty() ? 0 : *low);
    memory = make_random_bytes(random, offsets.empty() ? 128 : *high + origin + 65);
  }

  Buffer get_buffer(ByteVector& bytes) const {
    return {reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(bytes.data()) + origin), count,
            type.get()};
  }
  ByteVector pack_reference(const ByteVector& bytes) const {
    ByteVector result;
    for (const Aint offset : offsets) result.push_back(bytes[origin + offset]);
    return result;
  }
  // Splits the packed form at random offsets.
  template <class Visit>
  void for_each_fragment(Visit visit) {
    for (Bytes offset = 0, size = 0; offset < offsets.size(); offset += size) {
      size = pick_random_count(random, 1,
                               std::min<Count>(offsets.size() - offset, random() % 2 ? 40 : 5000));
      visit(offset, size);
    }
  }

  std::mt19937 random;
  Count count;
  std::vector<Aint> offsets;
  Aint origin;
  ByteVector memory;
};

template <class Check>
void for_each_sample(unsigned sample_count, Check check) {
  for (unsigned seed = 0; seed < sample_count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample sample(seed);
    check(sample);
  }
}

ErrorClass get_thrown_error_class(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.error_class;
  }
  return ErrorClass::success;
}

TEST(RandomTypes, HaveTheBoundsOfTheirTypeMap) {
  for_each_sample(2000, [](Sample& sample) {
    EXPECT_EQ(sample.type->size() * sample.count, sample.offsets.size());
    EXPECT_EQ(sample.type->get_lower_bound(), sample.map.get_lower_bound());
    EXPECT_EQ(sample.type->get_extent(), sample.map.get_extent());
    if (sample.offsets.empty()) return;
    const auto [low, high] = std::ranges::minmax_element(sample.offsets);
    const dunlin::Block span = compute_footprint(*sample.type, sample.count);
    EXPECT_EQ(span.offset, *low);
    EXPECT_EQ(span.size, *high + 1 - *low);
    const auto gap =
        std::ranges::adjacent_find(sample.offsets, [](Aint a, Aint b) { return a + 1 != b; });
    EXPECT_EQ(sample.type->is_contiguous(sample.count), gap == sample.offsets.end());
  });
}

TEST(RandomTypes, PackFromAnyByte) {
  for_each_sample(2000, [](Sample& sample) {
    ByteVector packed(sample.offsets.size());
    sample.for_each_fragment([&](Bytes offset, Bytes size) {
      pack(sample.get_buffer(sample.memory), offset, {&packed[offset], size});
    });
    EXPECT_TRUE(packed == sample.pack_reference(sample.memory));
  });
}

// The data comes from a buffer of the same type, so bytes that overlap agree.
TEST(RandomTypes, UnpackAndCopyWriteOnlyTheTypeMap) {
  for_each_sample(1000, [](Sample& sample) {
    const ByteVector packed = sample.pack_reference(sample.memory);
    ByteVector unpacked = make_random_bytes(sample.random, sample.memory.size());
    ByteVector copied = unpacked;
    ByteVector expected = unpacked;
    for (const Aint offset : sample.offsets) {
      expected[sample.origin + offset] = sample.memory[sample.origin + offset];
    }
    sample.for_each_fragment([&](Bytes offset, Bytes size) {
      unpack(sample.get_buffer(unpacked), offset, {&packed[offset], size});
    });
    copy_packed(sample.get_buffer(sample.memory), sample.get_buffer(copied), packed.size());
    EXPECT_TRUE(unpacked == expected);
    EXPECT_TRUE(copied == expected);
  });
}

TEST(RandomTypes, ListTheSameBlocksAfterSerialization) {
  for_each_sample(1000, [](Sample& sample) {
    const Ref<Datatype> deserialized = deserialize_type(serialize_type(*sample.type));
    EXPECT_EQ(deserialized->get_element_type(), sample.type->get_element_type());
    EXPECT_EQ(deserialized->get_true_extent(), sample.type->get_true_extent());
    for (const Datatype* type :
         {sample.type.get(), static_cast<const Datatype*>(deserialized.get())}) {
      std::vector<Aint> offsets;
      sample.for_each_fragment([&](Bytes offset, Bytes size) {
        for_each_block(*type, offset, size, [&](dunlin::Block block) {
          for (Bytes k = 0; k < block.size; ++k) offsets.push_back(block.offset + k);
        });
      });
      EXPECT_TRUE(offsets == sample.offsets);
    }
  });
}

TEST(RandomTypes, SliceAndDetectAscendingOrder) {
  for_each_sample(1000, [](Sample& sample) {
    const auto descent = std::ranges::adjacent_find(sample.offsets, std::greater_equal());
    EXPECT_EQ(is_ascending(*sample.type, sample.count), descent == sample.offsets.end());
    ByteVector packed(sample.offsets.size());
    sample.for_each_fragment([&](Bytes offset, Bytes size) {
      pack({sample.memory.data(), 1, slice_type(*sample.type, offset, size, sample.origin).get()},
           0, {&packed[offset], size});
    });
    EXPECT_TRUE(packed == sample.pack_reference(sample.memory));
  });
}

TEST(RandomTypes, CorruptedEncodingsFailOrStayWithinTheirFootprint) {
  for_each_sample(1000, [](Sample& sample) {
    ByteVector bytes = serialize_type(*sample.type);
    EXPECT_EQ(
        get_thrown_error_class([&] { deserialize_type(std::span(bytes).first(bytes.size() - 1)); }),
        ErrorClass::type);
    bytes[sample.random() % bytes.size()] = static_cast<std::byte>(sample.random());
    const ErrorClass outcome = get_thrown_error_class([&] {
      const Ref<Datatype> type = deserialize_type(bytes);
      const dunlin::Block span = compute_footprint(*type, 1);
      for_each_block(*type, 0, std::min<Bytes>(type->size(), 999), [&](dunlin::Block block) {
        EXPECT_TRUE(block.offset >= span.offset &&
                    block.offset - span.offset + block.size <= span.size);
      });
    });
    EXPECT_TRUE(outcome == ErrorClass::success || outcome == ErrorClass::type);
  });
}

TEST(RandomTypes, CountBasicElements) {
  for_each_sample(500, [](Sample& sample) {
    Bytes size = 0;
    for (Count n = 0; n < std::min<Count>(2 * sample.map.entries.size(), 300); ++n) {
      ASSERT_EQ(count_elements(*sample.type, size), n);
      ASSERT_EQ(compute_elements_size(*sample.type, n), size);
      const Bytes next =
          Datatype::get_named(sample.map.entries[n % sample.map.entries.size()].id).size();
      ASSERT_EQ(count_elements(*sample.type, size + 1), next == 1 ? n + 1 : undefined);
      size += next;
    }
  });
}

TEST(RandomTypes, ConvertToExternal32AndBack) {
  for_each_sample(500, [](Sample& sample) {
    const auto for_each_element = [&](auto visit) {
      for (Bytes offset = 0, n = 0; offset < sample.offsets.size(); ++n) {
        const TypeId id = sample.map.entries[n % sample.map.entries.size()].id;
        const Bytes size = Datatype::get_named(id).size();
        visit(id, offset, size);
        offset += size;
      }
    };
    // A long has 4 bytes in external32. Where elements overlap, some values still exceed that.
    for_each_element([&](TypeId id, Bytes offset, Bytes /*size*/) {
      if (id != TypeId::c_long) return;
      std::byte* element = &sample.memory[sample.origin + sample.offsets[offset]];
      std::memset(element + 4, element[3] < std::byte{0x80} ? 0 : 0xff, 4);
    });
    const ByteVector native = sample.pack_reference(sample.memory);
    ByteVector expected;
    bool has_overflow = false;
    for_each_element([&](TypeId id, Bytes offset, Bytes size) {
      for (Bytes k = id == TypeId::c_long ? 4 : size; k-- > 0;) {
        expected.push_back(native[offset + k]);
      }
      long value = 0;
      if (id == TypeId::c_long) std::memcpy(&value, &native[offset], size);
      has_overflow |= !std::in_range<std::int32_t>(value);
    });
    ByteVector external(get_external32_size(*sample.type, sample.count));
    if (has_overflow) {
      EXPECT_THROW(pack_external32(sample.get_buffer(sample.memory), external.data()), Error);
      return;
    }
    pack_external32(sample.get_buffer(sample.memory), external.data());
    EXPECT_TRUE(external == expected);

    std::ranges::sort(sample.offsets);
    if (std::ranges::adjacent_find(sample.offsets) != sample.offsets.end()) return;
    ByteVector other(sample.memory.size());
    EXPECT_EQ(unpack_external32(external, sample.get_buffer(other)), native.size());
    pack_external32(sample.get_buffer(other), external.data());
    EXPECT_TRUE(external == expected);
  });
}

TEST(Layout, EveryBlockLengthPacks) {
  std::mt19937 random(1);
  const ByteVector memory = make_random_bytes(random, 70 * 150);
  for (Count length = 1; length < 140; ++length) {
    const auto type =
        build_type(Combiner::vector, {{70}, {length}, {length + 3}}, {Datatype::get_byte_type()});
    ByteVector packed(type->size());
    pack({memory.data(), 1, type.get()}, 0, packed);
    for (Bytes i = 0; i < packed.size(); ++i) ASSERT_EQ(packed[i], memory[i + i / length * 3]);
  }
}

TEST(Layout, EncodedSizeIsIndependentOfDataSize) {
  const Datatype& int_type = Datatype::get_named(TypeId::c_int);
  const auto vector = build_type(Combiner::vector, {{1'000'000'000}, {1}, {3}}, {int_type});
  EXPECT_LT(serialize_type(*vector).size(), 200U);
  std::array<dunlin::Block, 1> blocks;
  EXPECT_EQ(list_blocks(*vector, vector->size() - 4, 4, blocks)[0].offset, 12 * Aint{999'999'999});

  Ref<const Datatype> nested = vector;
  for (int level = 0; level < 25; ++level) {
    nested =
        build_type(Combiner::structure, {{3}, {1, 1, 1}, {0, 5, 9}}, {nested, int_type, nested});
  }
  EXPECT_LT(serialize_type(*nested).size(), 4000U);
}

TEST(Layout, ADisplacementMayWrapAroundTheAddressSpace) {
  constexpr Aint extreme_displacement = INT64_MIN + 8;
  const auto type = build_type(Combiner::hindexed, {{1}, {1}, {extreme_displacement}},
                               {Datatype::get_byte_type()});
  const std::byte data{7};
  const auto* base =
      reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(&data) - extreme_displacement);
  std::byte packed{};
  pack({base, 1, type.get()}, 0, {&packed, 1});
  EXPECT_EQ(packed, data);
}

TEST(Layout, OverflowIsAnError) {
  const Datatype& int_type = Datatype::get_named(TypeId::c_int);
  const auto outcome = [&](Combiner combiner, const std::vector<std::vector<Count>>& numbers) {
    return get_thrown_error_class([&] { build_type(combiner, numbers, {int_type}); });
  };
  EXPECT_EQ(outcome(Combiner::contiguous, {{INT64_MAX / 2}}), ErrorClass::count);
  EXPECT_EQ(outcome(Combiner::vector, {{2}, {1}, {INT64_MAX / 2}}), ErrorClass::arg);
  EXPECT_EQ(outcome(Combiner::hvector, {{4}, {1}, {INT64_MIN / 2}}), ErrorClass::arg);
  EXPECT_EQ(outcome(Combiner::hindexed, {{1}, {1}, {INT64_MAX - 1}}), ErrorClass::arg);
  EXPECT_EQ(outcome(Combiner::hindexed, {{2}, {1, 1}, {INT64_MIN + 9, 99}}), ErrorClass::arg);
  EXPECT_EQ(outcome(Combiner::resized, {{INT64_MAX}, {1}}), ErrorClass::arg);
}

}  // namespace
}  // namespace dunlin::test
