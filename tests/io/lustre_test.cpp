// The byte offsets here are those of the structures in Lustre's lustre_user.h.
#include "io/lustre.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <random>
#include <vector>

namespace dunlin::io::lustre {
namespace {

using Attribute = std::vector<std::byte>;

constexpr std::uint32_t v1_magic = 0x0BD10BD0;
constexpr std::uint32_t v3_magic = 0x0BD30BD0;
constexpr std::uint32_t mdt_pattern = 0x100;

template <class T>
void store_field(Attribute& attribute, Bytes offset, T value) {
  std::memcpy(&attribute.at(offset), &value, sizeof value);
}

Attribute make_plain_layout(std::uint32_t stripe_bytes, std::uint16_t stripe_count,
                            std::uint32_t magic = v1_magic, std::uint32_t pattern = 1) {
  Attribute attribute(magic == v3_magic ? 48 : 32);
  store_field(attribute, 0, magic);
  store_field(attribute, 4, pattern);
  store_field(attribute, 24, stripe_bytes);
  store_field(attribute, 28, stripe_count);
  store_field<std::uint16_t>(attribute, 30, 0xffff);
  return attribute;
}

struct Component {
  std::uint64_t start_offset;
  Attribute layout;
  std::uint32_t flags = 0;
};

Attribute make_composite_layout(const std::vector<Component>& components) {
  Attribute attribute(32 + 48 * components.size());
  store_field<std::uint32_t>(attribute, 0, 0x0BD60BD0);
  store_field<std::uint16_t>(attribute, 14, components.size());
  for (Bytes entry_offset = 32; const Component& component : components) {
    store_field(attribute, entry_offset + 4, component.flags);
    store_field(attribute, entry_offset + 8, component.start_offset);
    store_field<std::uint32_t>(attribute, entry_offset + 24, attribute.size());
    attribute.append_range(component.layout);
    entry_offset += 48;
  }
  return attribute;
}

TEST(Lustre, EncodesARequest) {
  EXPECT_THAT(encode_layout({4_MiB, 12}), testing::ElementsAreArray(make_plain_layout(4_MiB, 12)));
}

TEST(Lustre, UnsupportedValuesAreNotTruncated) {
  EXPECT_EQ(normalize_striping({192_KiB, 3}), (Striping{192_KiB, 3}));
  EXPECT_EQ(normalize_striping({1'000'000, 3}), (Striping{0, 3}));
  EXPECT_EQ(normalize_striping({4_GiB + 1_MiB, 65'537}), (Striping{0, 2000}));
}

TEST(Lustre, DecodesPlainLayouts) {
  EXPECT_EQ(decode_layout(make_plain_layout(1_MiB, 4)), (Striping{1_MiB, 4}));
  EXPECT_EQ(decode_layout(make_plain_layout(2_MiB, 9, v3_magic, 0x201)), (Striping{2_MiB, 9}));
  EXPECT_EQ(decode_layout(make_plain_layout(1_MiB, 0xffff)), (Striping{1_MiB, 0}));
  EXPECT_EQ(decode_layout(make_plain_layout(1_MiB, 4, 0x0BD70BD0)), Striping{});
  EXPECT_EQ(decode_layout(make_plain_layout(0, 4)), Striping{});
}

TEST(Lustre, ACompositeLayoutHasTheStripingOfItsLastComponent) {
  const Component on_metadata_target{0, make_plain_layout(64_KiB, 0, v1_magic, mdt_pattern)};
  EXPECT_EQ(decode_layout(make_composite_layout({on_metadata_target})), Striping{});
  EXPECT_EQ(decode_layout(make_composite_layout({on_metadata_target,
                                                 {64_KiB, make_plain_layout(1_MiB, 1)},
                                                 {1_GiB, make_plain_layout(4_MiB, 8, v3_magic)},
                                                 {2_GiB, make_plain_layout(64_KiB, 0), 0x40},
                                                 {0, make_plain_layout(2_MiB, 2)}})),
            (Striping{4_MiB, 8}));
}

TEST(Lustre, AMalformedLayoutGivesOnlyValidValues) {
  const Attribute valid = make_composite_layout(
      {{0, make_plain_layout(1_MiB, 1)}, {1_GiB, make_plain_layout(4_MiB, 8)}});
  std::mt19937 random(1);
  for (int iteration = 0; iteration < 5000; ++iteration) {
    Attribute attribute = valid;
    attribute[random() % attribute.size()] = static_cast<std::byte>(random());
    if (iteration % 2) attribute.resize(random() % attribute.size());
    attribute.shrink_to_fit();
    const Striping striping = decode_layout(attribute);
    ASSERT_EQ(striping, normalize_striping(striping)) << iteration;
  }
}

}  // namespace
}  // namespace dunlin::io::lustre
