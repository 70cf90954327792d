// The limits and early returns of the system calls behind copies and waits.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <numeric>
#include <vector>

#include "os/cma.hpp"
#include "os/event_count.hpp"
#include "os/shared_file.hpp"

namespace dunlin::os {
namespace {

std::vector<iovec> make_iovecs(std::vector<int>& data, std::size_t length) {
  std::vector<iovec> iovecs;
  for (std::size_t offset = 0; offset < data.size(); offset += length) {
    iovecs.push_back({&data[offset], length * sizeof(int)});
    iovecs.push_back({nullptr, 0});
  }
  return iovecs;
}

TEST(Cma, CopiesMoreThanIovMaxIovecs) {
  std::vector<int> from(6 * IOV_MAX);
  std::vector<int> to(from.size());
  std::ranges::iota(from, 1);
  std::vector<iovec> local = make_iovecs(to, 2);
  std::vector<iovec> remote = make_iovecs(from, 3);
  if (!copy_with_cma(Direction::read, getpid(), local, remote) &&
      (errno == EPERM || errno == ENOSYS))
    GTEST_SKIP() << "the kernel denies process_vm_readv";
  EXPECT_EQ(to, from);
}

TEST(Cma, PartialCopyFails) {
  const Bytes size = 2 * get_page_size();
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_EQ(mprotect(static_cast<char*>(memory) + get_page_size(), get_page_size(), PROT_NONE), 0);
  std::vector<char> to(size);
  iovec local{to.data(), size};
  iovec remote{memory, size};
  EXPECT_FALSE(copy_with_cma(Direction::read, getpid(), {&local, 1}, {&remote, 1}));
  munmap(memory, size);
}

TEST(EventCount, WaitEndsOnTimeoutOrNotification) {
  EventCount event;
  const std::uint32_t wait_key = event.prepare_wait();
  event.commit_wait(wait_key, millisecond);
  EXPECT_FALSE(event.is_notified_since(wait_key));
  event.notify_waiters();
  event.commit_wait(wait_key, 3600 * second);
  EXPECT_TRUE(event.is_notified_since(wait_key));
}

}  // namespace
}  // namespace dunlin::os
