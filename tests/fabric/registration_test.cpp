// Memory that a provider cannot register, or registers twice, or has cached a registration of.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "engine/p2p_support.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

constexpr int mebibyte = 1 << 20;

// Sends `data`, which must be `make_test_data(size, get_world_rank())`, to the next rank.
void expect_message_delivered(std::span<const std::uint8_t> data) {
  const int size = static_cast<int>(data.size());
  std::vector<std::uint8_t> received(size);
  EXPECT_OK(MPI_Sendrecv(data.data(), size, MPI_BYTE, get_next_rank(), 0, received.data(), size,
                         MPI_BYTE, get_previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  EXPECT_TRUE(received == make_test_data(size, get_previous_rank()));
}

std::span<std::uint8_t> fill_with_pattern(void* memory, int size) {
  const std::span data(static_cast<std::uint8_t*>(memory), size);
  std::ranges::copy(make_test_data(size, get_world_rank()), data.begin());
  return data;
}

void expect_atomic_increment(MPI_Win window, long expected_old_value) {
  const long one = 1;
  long old_value = -1;
  MPI_Win_lock_all(0, window);
  EXPECT_OK(MPI_Fetch_and_op(&one, &old_value, MPI_LONG, get_next_rank(), 0, MPI_SUM, window));
  EXPECT_OK(MPI_Win_unlock_all(window));
  EXPECT_EQ(old_value, expected_old_value);
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST(Registration, LargeMessagesSurviveTheReleaseOfFreedPages) {
  for (int round = 0; round < 4; ++round) {
    void* memory = nullptr;
    EXPECT_OK(MPI_Alloc_mem(80L * mebibyte, MPI_INFO_NULL, &memory));
    expect_message_delivered(fill_with_pattern(memory, (round == 0 ? 12 : 1) * mebibyte));
    EXPECT_OK(MPI_Free_mem(memory));
  }
}

TEST(Registration, LargeMessagesOnEfaNeedNone) {
  const char* profile = std::getenv("STRICT_PROFILE");
  if (!profile || std::string_view(profile) != "efa") GTEST_SKIP() << "only efa uses tagged sends";
  Pvar registration_count("network_registrations");
  Pvar tagged_send_count("network_tagged_sends");
  for (const int size : {20'000, 300'001, 9 * mebibyte}) {
    expect_message_delivered(make_test_data(size, get_world_rank()));
  }
  const bool uses_rma = std::getenv("DUNLIN_NETWORK_RENDEZVOUS");
  EXPECT_EQ(registration_count.read_and_reset() > 0, uses_rma);
  EXPECT_EQ(tagged_send_count.read_and_reset() > 0, !uses_rma);
}

TEST(Registration, ReadOnlyMemoryServesMessagesAndPuts) {
  void* memory =
      mmap(nullptr, mebibyte, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span data = fill_with_pattern(memory, mebibyte);
  ASSERT_EQ(mprotect(memory, mebibyte, PROT_READ), 0);
  expect_message_delivered(data);

  std::vector<std::uint8_t> target(mebibyte);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(target.data(), mebibyte, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  EXPECT_OK(MPI_Put(memory, mebibyte, MPI_BYTE, get_next_rank(), 0, mebibyte, MPI_BYTE, window));
  EXPECT_OK(MPI_Win_fence(0, window));
  EXPECT_TRUE(target == make_test_data(mebibyte, get_previous_rank()));
  MPI_Win_free(&window);
  munmap(memory, mebibyte);
}

TEST(Registration, AtomicsSurviveOtherRegistrationsOfTheWindow) {
  std::vector<long> memory(mebibyte / sizeof(long));
  std::array<MPI_Win, 2> windows{};
  for (MPI_Win& window : windows) {
    MPI_Win_create(memory.data(), mebibyte, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  }
  expect_atomic_increment(windows[0], 0);
  expect_message_delivered(fill_with_pattern(&memory[1], mebibyte / 2));
  expect_atomic_increment(windows[1], 1);
  MPI_Win_free(&windows[1]);
  expect_atomic_increment(windows[0], 2);
  MPI_Win_free(windows.data());
}

TEST(Registration, AtomicsFollowLargePuts) {
  constexpr int put_size = 64 << 10;
  void* memory = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(2L * put_size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  *static_cast<long*>(memory) = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  const std::vector<std::uint8_t> data = make_test_data(put_size, 0);
  MPI_Win_lock_all(0, window);
  for (long round = 0; round < 20; ++round) {
    const long one = 1;
    long old_value = -1;
    MPI_Put(data.data(), put_size, MPI_BYTE, get_next_rank(), put_size, put_size, MPI_BYTE, window);
    MPI_Fetch_and_op(&one, &old_value, MPI_LONG, get_next_rank(), 0, MPI_SUM, window);
    EXPECT_OK(MPI_Win_flush(get_next_rank(), window));
    EXPECT_EQ(old_value, round);
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

}  // namespace
}  // namespace dunlin::test
