// RemoteAccess and the selection of a copy method, with this process as its own local peer.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/settings.hpp"
#include "memory/strided_data.hpp"
#include "os/shared_file.hpp"
#include "transport/copy_method_tuner.hpp"
#include "transport/shm/single_copy/local_peer.hpp"
#include "transport/shm/tuning.hpp"

namespace dunlin::test {
namespace {

using enum CopyMethod;

class SingleCopy : public testing::Test {
 protected:
  SingleCopy() { shm::publish_control_block(peer.get_control_block(), file.get(), {}); }
  ~SingleCopy() override { get_setting("DUNLIN_COPY").set_value("auto"); }

  void check_read_buffer(const MemoryHandle& source, const ByteVector& packed) {
    constexpr Bytes offset = 5;
    ByteVector expected = packed;
    std::fill_n(expected.begin(), offset, std::byte{0});
    for (const Aint stride : {1, 2}) {
      const StridedData destination(ByteVector(packed.size()), stride);
      ASSERT_TRUE(
          peer.read_buffer(destination.buffer, offset, source + offset, packed.size() - offset));
      EXPECT_TRUE(destination.storage == StridedData(expected, stride).storage) << stride;
    }
  }

  os::Fd file = os::make_shared_file("test");
  shm::SharedSegment segment{file.get(), 1};
  shm::Heap heap{segment};
  shm::LocalPeer peer{segment, 0};
};

TEST_F(SingleCopy, ReadsSharedHeapIntoAnyLayout) {
  const ByteVector packed = make_byte_pattern(2 * shm::remote_read_chunk_bytes + 100);
  std::byte* shared = heap.allocate(packed.size());
  std::ranges::copy(packed, shared);
  const MemoryHandle handle = heap.get_memory_handle(shared, packed.size());
  EXPECT_TRUE(peer.can_access(handle, packed.size()));
  check_read_buffer(handle, packed);
}

TEST_F(SingleCopy, ReadsPrivateMemoryIntoAnyLayout) {
  if (!peer.is_cma_allowed()) GTEST_SKIP() << "the kernel denies process_vm_readv";
  const ByteVector packed = make_byte_pattern(2 * shm::remote_read_chunk_bytes + 100);
  check_read_buffer(heap.get_memory_handle(packed.data(), packed.size()), packed);
}

TEST_F(SingleCopy, ProbeDetectsAnInaccessibleFirstOrLastPage) {
  EXPECT_FALSE(peer.can_access({}, 1));
  if (!peer.is_cma_allowed()) GTEST_SKIP() << "the kernel denies process_vm_readv";
  const Bytes page_bytes = os::get_page_size();
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, 3 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page_bytes, page_bytes, PROT_READ), 0);
  const MemoryHandle handle = heap.get_memory_handle(pages, 3 * page_bytes);
  EXPECT_TRUE(peer.can_access(handle + page_bytes, 1));
  EXPECT_TRUE(peer.can_access(handle + page_bytes, page_bytes));
  EXPECT_FALSE(peer.can_access(handle + page_bytes, page_bytes + 1));
  EXPECT_FALSE(peer.can_access(handle, 2 * page_bytes));
  munmap(pages, 3 * page_bytes);
}

TEST_F(SingleCopy, ForcedMethodOverridesTheCalibratedOne) {
  constexpr Bytes size = CopyMethodTuner::calibration_sample_bytes;
  const MemoryHandle sample = heap.get_memory_handle(heap.allocate(size, 4_KiB), size);
  const CopyMethod calibrated = CopyMethodTuner::calibrate(peer, sample);
  EXPECT_TRUE(peer.is_cma_allowed() || calibrated == pipelined);
  CopyMethodTuner::set_collective_method(calibrated);
  for (const auto& [value, expected] :
       {std::pair{"ring", pipelined}, {"direct", single_copy}, {"auto", calibrated}}) {
    get_setting("DUNLIN_COPY").set_value(value);
    EXPECT_EQ(CopyMethodTuner::get_collective_method(), expected) << value;
  }
}

TEST_F(SingleCopy, PartitionedMethodFollowsLayoutThenSettingThenSize) {
  const auto select_method = [](const ConstBuffer& buffer) {
    return CopyMethodTuner::select_partitioned_method(buffer).method;
  };
  const ConstBuffer small{nullptr, copy_tuning::max_staged_partitioned_bytes};
  const ConstBuffer large{nullptr, copy_tuning::max_staged_partitioned_bytes + 1};
  get_setting("DUNLIN_COPY").set_value("auto");
  EXPECT_EQ(select_method(small), pipelined);
  EXPECT_EQ(select_method(large), single_copy);
  get_setting("DUNLIN_COPY").set_value("ring");
  EXPECT_EQ(select_method(large), pipelined);
  EXPECT_FALSE(CopyMethodTuner::is_single_copy_allowed());
  get_setting("DUNLIN_COPY").set_value("direct");
  EXPECT_EQ(select_method(small), single_copy);
  EXPECT_EQ(select_method(StridedData(ByteVector(8), 2).buffer), pipelined);
}

}  // namespace
}  // namespace dunlin::test
