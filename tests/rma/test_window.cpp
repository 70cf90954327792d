#include "rma/test_window.hpp"

#include <algorithm>

namespace dunlin::test {
namespace {

const std::vector<int>& get_local_ranks() {
  static const std::vector<int> ranks = [] {
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int size = 0;
    MPI_Comm_size(node, &size);
    std::vector<int> found(size);
    const int rank = get_world_rank();
    MPI_Allgather(&rank, 1, MPI_INT, found.data(), 1, MPI_INT, node);
    MPI_Comm_free(&node);
    return found;
  }();
  return ranks;
}

// Finds the local peers before any test runs, since that is collective.
class LocalPeerSetup : public testing::Environment {
  void SetUp() override { get_local_ranks(); }
};
const auto* const local_peer_setup = testing::AddGlobalTestEnvironment(new LocalPeerSetup);

}  // namespace

int get_node_size() { return static_cast<int>(get_local_ranks().size()); }
bool is_local_peer(int rank) { return std::ranges::count(get_local_ranks(), rank) != 0; }

std::vector<WindowKind> get_window_kinds() {
  constexpr int dynamic = MPI_WIN_FLAVOR_DYNAMIC;
  return {{"created", MPI_WIN_FLAVOR_CREATE},
          {"created_on_alloc_mem", MPI_WIN_FLAVOR_CREATE, true},
          {"allocated", MPI_WIN_FLAVOR_ALLOCATE},
          {"shared", MPI_WIN_FLAVOR_SHARED},
          {"dynamic", dynamic},
          {"dynamic_on_alloc_mem", dynamic, true},
          {"dynamic_collective", dynamic, false, false, true},
          {"multi_region", dynamic, false, true},
          {"multi_region_on_alloc_mem", dynamic, true, true},
          {"multi_region_collective", dynamic, false, true, true}};
}

Hints::Hints(std::initializer_list<std::pair<const char*, const char*>> entries) {
  MPI_Info_create(&info_);
  for (const auto& [key, value] : entries) MPI_Info_set(info_, key, value);
}

TestWindow::TestWindow(const WindowKind& kind, MPI_Aint size, const Hints& hints)
    : kind_(kind), starts_(get_world_size()) {
  if (kind.uses_alloc_mem) {
    MPI_Alloc_mem(size, MPI_INFO_NULL, static_cast<void*>(&memory_));
  } else {
    own_memory_.resize(size);
    memory_ = own_memory_.data();
  }
  if (kind.flavor == MPI_WIN_FLAVOR_CREATE || kind.flavor == MPI_WIN_FLAVOR_DYNAMIC) {
    mirror_ = kind.uses_alloc_mem ? Mirror(std::span(memory_, size), Allocator::host)
                                  : Mirror(own_memory_);
  }
  if (kind.flavor == MPI_WIN_FLAVOR_CREATE) {
    EXPECT_OK(MPI_Win_create(mirror_.data(), size, 1, hints, MPI_COMM_WORLD, &win_));
  } else if (kind.flavor == MPI_WIN_FLAVOR_SHARED && get_node_size() == get_world_size()) {
    EXPECT_OK(MPI_Win_allocate_shared(size, 1, hints, MPI_COMM_WORLD, &memory_, &win_));
  } else if (kind.flavor != MPI_WIN_FLAVOR_DYNAMIC) {
    EXPECT_OK(MPI_Win_allocate(size, 1, hints, MPI_COMM_WORLD, &memory_, &win_));
  } else {
    if (kind.collective_attach) MPI_Info_set(hints, "coll_attach", "true");
    EXPECT_OK(MPI_Win_create_dynamic(hints, MPI_COMM_WORLD, &win_));
    region_offsets_ = {0, size};
    if (kind.is_multi_region) {
      region_offsets_ = {0, size / 64 * 8, size / 16 * 8 + 3, size / 16 * 8 + 5, size};
    }
    MPI_Aint start = 0;
    MPI_Get_address(mirror_.data(), &start);
    MPI_Allgather(&start, 1, MPI_AINT, starts_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
  }
  MPI_Win_set_errhandler(win_, MPI_ERRORS_RETURN);
  for (std::size_t i = 1; i < region_offsets_.size(); ++i) {
    EXPECT_OK(MPI_Win_attach(win_, mirror_.data() + region_offsets_[i - 1],
                             region_offsets_[i] - region_offsets_[i - 1]));
  }
  std::fill_n(memory_, size, std::byte{});
  MPI_Barrier(MPI_COMM_WORLD);
}

TestWindow::~TestWindow() {
  MPI_Barrier(MPI_COMM_WORLD);
  for (std::size_t i = 1; i < region_offsets_.size(); ++i) {
    EXPECT_OK(MPI_Win_detach(win_, mirror_.data() + region_offsets_[i - 1]));
  }
  EXPECT_OK(MPI_Win_free(&win_));
  if (kind_.uses_alloc_mem) MPI_Free_mem(memory_);
}

void TestWindow::synchronize() const {
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_OK(MPI_Win_lock(MPI_LOCK_SHARED, get_world_rank(), 0, win_));
  EXPECT_OK(MPI_Win_sync(win_));
  mirror_.download();
  EXPECT_OK(MPI_Win_unlock(get_world_rank(), win_));
}

MPI_Group make_group(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, static_cast<int>(ranks.size()), ranks.data(), &group);
  MPI_Group_free(&world);
  return group;
}

}  // namespace dunlin::test
