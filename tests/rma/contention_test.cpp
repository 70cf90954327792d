// Atomicity, locks and progress, with all ranks accessing the same memory.
#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "rma/test_window.hpp"

namespace dunlin::test {
namespace {

using Contention = ForEachWindow;
using Word = std::int64_t;

Word fetch_and_add(const TestWindow& window, MPI_Aint offset, Word increment) {
  Word old = -1;
  MPI_Fetch_and_op(&increment, &old, MPI_INT64_T, 0, window.get_displacement(0, offset), MPI_SUM,
                   window);
  MPI_Win_flush(0, window);
  return old;
}

TEST_P(Contention, StructOfBytesIsNeverTorn) {
  if (get_node_size() != get_world_size()) GTEST_SKIP() << "NIC atomics are atomic only per byte";
  if (GetParam().is_multi_region) GTEST_SKIP() << "an operation is split at region boundaries";
  using Pair = std::array<std::int64_t, 2>;
  const TestWindow window(GetParam(), sizeof(Pair));
  int torn_count = 0;
  MPI_Win_lock_all(0, window);
  for (std::int64_t i = 0; i < 3000; ++i) {
    const std::int64_t value = (i * get_world_size() + get_world_rank()) % 127 * 0x0101010101010101;
    const Pair local_data{value, value};
    Pair old{};
    MPI_Get_accumulate(&local_data, sizeof local_data, MPI_BYTE, &old, sizeof old, MPI_BYTE, 0,
                       window.get_displacement(0), sizeof old, MPI_BYTE, MPI_REPLACE, window);
    MPI_Win_flush(0, window);
    torn_count += old[0] != old[1] ? 1 : 0;
  }
  MPI_Win_unlock_all(window);
  EXPECT_EQ(torn_count, 0);
}

// The whole-array accumulate comes midway, and so switches the target from atomics to its lock.
TEST_P(Contention, CountersAreExactBesideLargeAccumulates) {
  constexpr int rounds = 120;
  constexpr int word_count = 512;
  const TestWindow window(GetParam(), word_count * sizeof(Word));
  const std::vector<Word> ones(word_count - 1, 1);
  std::vector<Word> tickets(rounds);
  MPI_Win_lock_all(0, window);
  for (int round = 0; round < rounds; ++round) {
    tickets[round] = fetch_and_add(window, 0, 1);
    fetch_and_add(window, word_count / 2 * sizeof(Word), 1);
    if (round < rounds / 2) continue;
    MPI_Accumulate(ones.data(), word_count - 1, MPI_INT64_T, 0,
                   window.get_displacement(0, sizeof(Word)), word_count - 1, MPI_INT64_T, MPI_SUM,
                   window);
  }
  MPI_Win_unlock_all(window);
  window.synchronize();
  std::vector<Word> all(tickets.size() * get_world_size());
  MPI_Gather(tickets.data(), rounds, MPI_INT64_T, all.data(), rounds, MPI_INT64_T, 0,
             MPI_COMM_WORLD);
  if (get_world_rank() != 0) return;
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
  std::vector<Word> expected(word_count, rounds / 2 * get_world_size());
  expected[0] = rounds * get_world_size();
  expected[word_count / 2] += rounds * get_world_size();
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), window.get_local_memory<Word>()));
}

// Single elements take the fast path. Every partial sum is exact in a float.
TEST_P(Contention, FloatSumsAreAtomic) {
  constexpr int rounds = 200;
  const float increment = 0.25F;
  const TestWindow window(GetParam(), 128);
  const MPI_Aint displacement = window.get_displacement(0, sizeof(float));
  float previous = -1;
  MPI_Win_lock_all(0, window);
  for (int round = 0; round < rounds; ++round) {
    float fetched = 0;
    EXPECT_OK(
        MPI_Accumulate(&increment, 1, MPI_FLOAT, 0, displacement, 1, MPI_FLOAT, MPI_SUM, window));
    EXPECT_OK(MPI_Fetch_and_op(&increment, &fetched, MPI_FLOAT, 0, displacement, MPI_SUM, window));
    MPI_Win_flush(0, window);
    EXPECT_GE(fetched, previous + 2 * increment);
    previous = fetched;
  }
  MPI_Win_unlock_all(window);
  window.synchronize();
  if (get_world_rank() != 0) return;
  const float* memory = window.get_local_memory<float>();
  const float sum = 2 * increment * static_cast<float>(rounds * get_world_size());
  EXPECT_EQ(std::vector(memory, memory + 3), (std::vector<float>{0, sum, 0}));
}

TEST_P(Contention, LocksExcludeWritersFromEachOtherAndFromReaders) {
  constexpr int rounds = 30;
  const TestWindow window(GetParam(), 128);
  const auto read_word = [&](MPI_Aint offset) {
    Word value = -1;
    MPI_Get(&value, 1, MPI_INT64_T, 0, window.get_displacement(0, offset), 1, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    return value;
  };
  for (int round = 0; round < rounds; ++round) {
    EXPECT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    const Word next = read_word(0) + 1;
    for (const MPI_Aint offset : {0, 120}) {
      MPI_Put(&next, 1, MPI_INT64_T, 0, window.get_displacement(0, offset), 1, MPI_INT64_T, window);
      MPI_Win_flush(0, window);
      std::this_thread::yield();
    }
    EXPECT_OK(MPI_Win_unlock(0, window));
    EXPECT_OK(round % 2 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window)
                        : MPI_Win_lock_all(0, window));
    EXPECT_EQ(read_word(0), read_word(120));
    EXPECT_OK(round % 2 ? MPI_Win_unlock(0, window) : MPI_Win_unlock_all(window));
  }
  window.synchronize();
  if (get_world_rank() == 0) {
    EXPECT_EQ(window.get_local_memory<Word>()[0], rounds * get_world_size());
  }
}

// Rank 0 spins without calling MPI until the other ranks' operations have completed.
TEST_P(Contention, EpochsCompleteWhileTheTargetIsNotPolling) {
  constexpr int block_length = 8192;
  const TestWindow window(GetParam(), sizeof(Word) * block_length * get_world_size());
  if (get_world_rank() == 0) {
    const std::atomic_ref arrived(window.get_local_memory<Word>()[0]);
    while (arrived.load() < get_world_size() - 1) std::this_thread::yield();
    return;
  }
  std::vector<Word> data(block_length);
  std::vector<Word> read_back(block_length);
  std::ranges::iota(data, get_world_rank());
  const MPI_Aint displacement =
      window.get_displacement(0, sizeof(Word) * block_length * get_world_rank());
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  for (const int count : {block_length, 1, block_length}) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_OK(
        MPI_Put(data.data(), count, MPI_INT64_T, 0, displacement, count, MPI_INT64_T, window));
    EXPECT_OK(MPI_Win_flush(0, window));
    EXPECT_OK(MPI_Rget_accumulate(nullptr, 0, MPI_DATATYPE_NULL, read_back.data(), count,
                                  MPI_INT64_T, 0, displacement, count, MPI_INT64_T, MPI_NO_OP,
                                  window, &request));
    EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(read_back, data);
  }
  fetch_and_add(window, 0, 1);
  MPI_Win_unlock(0, window);
}

INSTANTIATE_TEST_SUITE_P(, Contention, testing::ValuesIn(get_window_kinds()), get_kind_name);

TEST(Fairness, PollingUnderALockStarvesNoWriter) {
  const TestWindow window({"", MPI_WIN_FLAVOR_ALLOCATE}, sizeof(Word));
  for (Word ticket = 0; ticket <= get_world_rank();) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    ticket = fetch_and_add(window, 0, 0);
    if (ticket == get_world_rank()) ticket = fetch_and_add(window, 0, 1) + 1;
    MPI_Win_unlock(0, window);
  }
  window.synchronize();
  if (get_world_rank() == 0) EXPECT_EQ(window.get_local_memory<Word>()[0], get_world_size());
}

// The standard's example: every rank appends nodes, which it attaches as it goes, to one list.
class LinkedList : public testing::TestWithParam<bool> {};

TEST_P(LinkedList, HoldsEveryNodeOnce) {
  constexpr int nodes = 25;
  constexpr int rank_bits = 8;
  struct Node {
    Word next;  // the address, then the rank
    Word value;
  };
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  std::vector<Node> own_memory(nodes + 1);
  Node* pool = own_memory.data();
  if (GetParam()) MPI_Alloc_mem(own_memory.size() * sizeof(Node), MPI_INFO_NULL, &pool);
  const auto attach = [&](int i) {
    pool[i] = {0, Word{get_world_rank()} * nodes + i};
    MPI_Win_attach(win, &pool[i], sizeof(Node));
    return reinterpret_cast<Word>(&pool[i]) << rank_bits | get_world_rank();
  };
  const auto get_link_rank = [](Word link) { return static_cast<int>(link % (1 << rank_bits)); };
  Word head = attach(nodes);
  MPI_Bcast(&head, 1, MPI_INT64_T, 0, MPI_COMM_WORLD);

  MPI_Win_lock_all(0, win);
  Word tail = head;
  for (int i = 0; i < nodes; ++i) {
    const Word link = attach(i);
    const Word end = 0;
    while (tail != link) {
      Word found = 0;
      MPI_Compare_and_swap(&link, &end, &found, MPI_INT64_T, get_link_rank(tail), tail >> rank_bits,
                           win);
      MPI_Win_flush(get_link_rank(tail), win);
      tail = found == end ? link : found;
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  std::vector<Word> values;
  for (Node node{head, 0}; node.next;) {
    const Word link = node.next;
    MPI_Get(&node, 2, MPI_INT64_T, get_link_rank(link), link >> rank_bits, 2, MPI_INT64_T, win);
    MPI_Win_flush(get_link_rank(link), win);
    if (link != head) values.push_back(node.value);
  }
  MPI_Win_unlock_all(win);
  MPI_Win_free(&win);
  if (GetParam()) MPI_Free_mem(pool);
  std::ranges::sort(values);
  std::vector<Word> expected(static_cast<std::size_t>(nodes) * get_world_size());
  std::ranges::iota(expected, 0);
  EXPECT_EQ(values, expected);
}

INSTANTIATE_TEST_SUITE_P(OnAllocMem, LinkedList, testing::Bool());

}  // namespace
}  // namespace dunlin::test
