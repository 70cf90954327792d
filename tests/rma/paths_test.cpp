// Which path operations take, by the library's counters. The job's environment says which network
// it has: see CMakeLists.txt.
#include <cstdlib>
#include <numeric>

#include "rma/test_window.hpp"
#include "support/pvar.hpp"

namespace dunlin::test {
namespace {

using Paths = ForEachWindow;

bool is_env_value(const char* variable, std::string_view value) {
  const char* found = std::getenv(variable);
  return found && found == value;
}

bool is_am_forced() { return is_env_value("DUNLIN_RMA", "messages"); }
bool has_provider_rma() { return !is_am_forced() && !is_env_value("STRICT_PROFILE", "messages"); }

// Returns the concatenated names of the path counters that `operations` incremented.
template <class Operations>
std::string measure_path(const TestWindow& window, int target, Operations operations) {
  Pvar direct("rma_direct");
  Pvar copies("rma_cross_copies");
  Pvar messages("rma_messages");
  Pvar transfers("rma_native_transfers");
  Pvar atomics("rma_native_atomics");
  MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
  operations();
  MPI_Win_unlock(target, window);
  std::string path = direct.read_and_reset() ? "direct" : "";
  // Which of these two it is depends on whether the target was polling.
  if (messages.read_and_reset() + copies.read_and_reset()) path += "unmapped";
  if (transfers.read_and_reset()) path += "rma";
  if (atomics.read_and_reset()) path += "atomics";
  return path;
}

TEST_P(Paths, AreTheFastestThatReachTheMemory) {
  const WindowKind& kind = GetParam();
  const TestWindow window(kind, 1024);
  const int target = get_next_rank();
  const bool all_shared =
      kind.flavor == MPI_WIN_FLAVOR_SHARED && get_node_size() == get_world_size();
  const bool in_heap = kind.uses_alloc_mem || kind.flavor == MPI_WIN_FLAVOR_ALLOCATE ||
                       kind.flavor == MPI_WIN_FLAVOR_SHARED;
  const bool mapped = target == get_world_rank() || all_shared ||
                      (is_local_peer(target) && in_heap && !is_am_forced());
  const bool native = !is_local_peer(target) && has_provider_rma();
  int is_target_only_local_rank = 0;
  const int is_only_local_rank = get_node_size() == 1;
  MPI_Sendrecv(&is_only_local_rank, 1, MPI_INT, get_previous_rank(), 0, &is_target_only_local_rank,
               1, MPI_INT, target, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  const char* fallback_path = mapped ? "direct" : "unmapped";

  // In a multi-region window, these span the first and second regions.
  std::vector<std::int64_t> data(4, 1);
  std::vector<std::int64_t> read_back(4);
  const MPI_Aint displacement = window.get_displacement(target, 112);
  const MPI_Datatype type = MPI_INT64_T;
  const auto transfers = [&] {
    MPI_Put(data.data(), 4, type, target, displacement, 4, type, window);
    MPI_Win_flush(target, window);
    MPI_Get(read_back.data(), 4, type, target, displacement, 4, type, window);
  };
  EXPECT_EQ(measure_path(window, target, transfers), native ? "rma" : fallback_path);
  EXPECT_EQ(read_back, data);

  const auto atomics = [&] {
    MPI_Accumulate(data.data(), 4, type, target, displacement, 4, type, MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Get_accumulate(data.data(), 2, type, read_back.data(), 2, type, target, displacement + 8, 2,
                       type, MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Fetch_and_op(data.data(), &read_back[2], type, target, displacement + 16, MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Compare_and_swap(data.data(), &data[1], &read_back[3], type, target, displacement + 16,
                         window);
  };
  const std::string path = measure_path(window, target, atomics);
  // Whether plain TCP has atomics depends on libfabric's version.
  const bool has_known_atomics =
      std::getenv("STRICT_PROFILE") || std::getenv("FI_OFI_RXM_MSG_RX_SIZE");
  EXPECT_EQ(path, native && is_target_only_local_rank && (has_known_atomics || path == "atomics")
                      ? "atomics"
                      : fallback_path);
  EXPECT_EQ(read_back, (std::vector<std::int64_t>{2, 2, 3, 4}));
}

INSTANTIATE_TEST_SUITE_P(, Paths, testing::ValuesIn(get_window_kinds()), get_kind_name);

TEST(Fallbacks, AnAtomicThatTheProviderLacksStaysInOrder) {
  const TestWindow window({"", MPI_WIN_FLAVOR_DYNAMIC}, sizeof(double));
  MPI_Win_set_name(window, "fallback");
  const int target = get_next_rank();
  const double two = 2;
  const std::string path = measure_path(window, target, [&] {
    for (int i = 0; i < 20; ++i) {
      MPI_Accumulate(&two, 1, MPI_DOUBLE, target, window.get_displacement(target), 1, MPI_DOUBLE,
                     i % 2 ? MPI_PROD : MPI_SUM, window);
    }
  });
  window.synchronize();
  EXPECT_EQ(*window.get_local_memory<double>(), 4092);
  if (is_env_value("STRICT_PROFILE", "verbs")) EXPECT_EQ(path, "unmappedatomics");
}

TEST(Fallbacks, OnlyRegionsThatFailToRegisterUseMessages) {
  constexpr int regions = 40;
  const TestWindow window({"", MPI_WIN_FLAVOR_DYNAMIC}, sizeof(int));
  std::vector<int> cells(regions);
  for (int& cell : cells) EXPECT_OK(MPI_Win_attach(window, &cell, sizeof cell));
  const auto start = reinterpret_cast<MPI_Aint>(cells.data());
  const int target = get_next_rank();
  MPI_Aint displacement = 0;
  MPI_Sendrecv(&start, 1, MPI_AINT, get_previous_rank(), 0, &displacement, 1, MPI_AINT, target, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  std::vector<int> data(regions);
  std::ranges::iota(data, 1);
  const std::string path = measure_path(window, target, [&] {
    MPI_Put(data.data(), regions, MPI_INT, target, displacement, regions, MPI_INT, window);
  });
  window.synchronize();
  EXPECT_EQ(cells, data);
  if (std::getenv("STRICT_REGIONS")) EXPECT_EQ(path, "unmappedrma");
  MPI_Barrier(MPI_COMM_WORLD);
  for (int& cell : cells) MPI_Win_detach(window, &cell);
}

TEST(Fallbacks, SmallPutsInSeriesShareMessagesOverSockets) {
  constexpr int puts = 100;
  const TestWindow window({"", MPI_WIN_FLAVOR_CREATE}, puts * sizeof(int));
  const int target = get_next_rank();
  std::vector<int> data(puts);
  std::ranges::iota(data, 1);
  const std::string path = measure_path(window, target, [&] {
    for (int i = 0; i < puts; ++i) {
      MPI_Put(&data[i], 1, MPI_INT, target, 4L * i, 1, MPI_INT, window);
    }
  });
  window.synchronize();
  EXPECT_EQ(std::vector(window.get_local_memory<int>(), window.get_local_memory<int>() + puts),
            data);
  if (is_env_value("STRICT_PROFILE", "verbs")) EXPECT_EQ(path, "rma");
  if (is_env_value("FI_PROVIDER", "tcp") && !is_local_peer(target)) EXPECT_EQ(path, "unmappedrma");
}

TEST(Keys, AreFetchedOnceAndRevokedUnlessAttachIsCollective) {
  for (const bool collective : {false, true}) {
    Pvar lookups("rma_region_lookups");
    Pvar revocations("rma_revocations");
    {
      const TestWindow window({"", MPI_WIN_FLAVOR_DYNAMIC, false, false, collective}, 64);
      const int target = get_next_rank();
      MPI_Win_fence(0, window);
      for (int i = 0; i < 16; ++i) {
        MPI_Put(&target, 1, MPI_INT, target, window.get_displacement(target, 4L * i), 1, MPI_INT,
                window);
      }
      MPI_Win_fence(0, window);
    }
    EXPECT_EQ(lookups.read_and_reset(), !collective && !is_local_peer(get_next_rank()));
    EXPECT_EQ(revocations.read_and_reset(), !collective && !is_local_peer(get_previous_rank()));
  }
}

// Store buffering: if a get could pass the flushed put, both ranks could read the old value.
TEST(Flush, KeepsALaterGetBehindAPut) {
  if (get_world_size() != 2 || get_node_size() != 2) return;
  constexpr int rounds = 3000;
  const TestWindow window({"", MPI_WIN_FLAVOR_ALLOCATE}, 256);
  std::vector<int> is_stale(rounds);
  MPI_Win_lock_all(0, window);
  for (int round = 1; round <= rounds; ++round) {
    int observed = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Put(&round, 1, MPI_INT, 0, 128L * get_world_rank(), 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    MPI_Get(&observed, 1, MPI_INT, 0, 128L * get_next_rank(), 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    is_stale[round - 1] = observed < round;
  }
  MPI_Win_unlock_all(window);
  MPI_Allreduce(MPI_IN_PLACE, is_stale.data(), rounds, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  EXPECT_EQ(std::accumulate(is_stale.begin(), is_stale.end(), 0), 0);
}

}  // namespace
}  // namespace dunlin::test
