#include <gtest/gtest.h>

#include <algorithm>

#include "memory/memory_handle.hpp"
#include "memory/shared_copy.hpp"
#include "memory/staging_buffer.hpp"
#include "memory/strided_data.hpp"
#include "memory/unpack_fragment.hpp"

namespace dunlin::test {
namespace {

TEST(MemoryKind, IsKeptByEveryViewOfABuffer) {
  constexpr MemoryKind kind{1};
  ByteVector bytes(8);
  const Buffer buffer = make_byte_buffer(bytes.data(), bytes.size(), kind);
  const ConstBuffer const_buffer = buffer;
  EXPECT_EQ(buffer.slice(2, 3).memory_kind, kind);
  EXPECT_EQ(const_buffer.memory_kind, kind);
  EXPECT_EQ(to_mutable_buffer(const_buffer).memory_kind, kind);
  EXPECT_EQ(make_byte_buffer(bytes.data(), bytes.size()).memory_kind, MemoryKind::host);
}

TEST(MemoryHandle, OffsetKeepsTheType) {
  static_assert(sizeof(MemoryHandle) == 16 && std::is_trivially_copyable_v<MemoryHandle>);
  EXPECT_EQ(MemoryHandle{}.get_type(), MemoryHandle::Type::none);
  EXPECT_EQ((MemoryHandle{4096} + 8).get_type(), MemoryHandle::Type::private_memory);
  const MemoryHandle shared = MemoryHandle{4096, SharedOffset{64}} + 8;
  EXPECT_EQ(shared.get_type(), MemoryHandle::Type::shared_heap);
  EXPECT_EQ(shared.address, 4104);
  EXPECT_EQ(shared.shared_offset, SharedOffset{72});
}

TEST(PackToShared, WritesExactlyItsRangeAtAnyAlignment) {
  constexpr Bytes source_offset = 3;
  const ByteVector packed = make_byte_pattern(3 * shared_pack_chunk_bytes);
  for (const Aint stride : {1, 2}) {
    const StridedData source(packed, stride);
    for (const Bytes size : {0UZ, 1UZ, min_full_line_copy_bytes - 1, min_full_line_copy_bytes,
                             shared_pack_chunk_bytes, 2 * shared_pack_chunk_bytes + 5}) {
      for (Bytes start = 0; start <= cache_line_bytes; ++start) {
        ByteVector shared(size + 2 * cache_line_bytes);
        ByteVector expected = shared;
        std::copy_n(&packed[source_offset], size, &expected[start]);
        pack_to_shared(source.buffer, source_offset, {&shared[start], size});
        ASSERT_TRUE(shared == expected) << size << " bytes at " << start << ", stride " << stride;
      }
    }
  }
}

TEST(UnpackFragment, NonTemporalCopyHandlesAnyAlignment) {
  const ByteVector fragment = make_byte_pattern(17'001);
  for (Bytes offset = 0; offset < 130; ++offset) {
    ByteVector memory(20'000);
    ByteVector expected = memory;
    std::ranges::copy(fragment, &expected[offset]);
    unpack_fragment(make_byte_buffer(memory.data(), memory.size()), offset, fragment,
                    StoreMode::non_temporal);
    ASSERT_TRUE(memory == expected) << offset;
  }
}

TEST(StagingBuffer, CopiesOnlyNoncontiguousBuffers) {
  const ByteVector packed = make_byte_pattern(5000);
  for (const Aint stride : {1, 3}) {
    const StridedData source(packed, stride);
    const StridedData destination(ByteVector(packed.size()), stride);
    StagingBuffer input_staging;
    StagingBuffer output_staging;
    for (const auto& [offset, size] : {std::pair<Bytes, Bytes>{0, 10}, {10, 4990}}) {
      const std::byte* input = input_staging.get_input_range(source.buffer, offset, size);
      std::byte* output = output_staging.get_output_range(destination.buffer, offset, size);
      EXPECT_EQ(input == &source.storage[offset], stride == 1);
      EXPECT_EQ(output == &destination.storage[offset], stride == 1);
      std::copy_n(input, size, output);
      output_staging.write_back(destination.buffer, offset, size);
    }
    EXPECT_TRUE(destination.storage == source.storage);
  }
}

}  // namespace
}  // namespace dunlin::test
