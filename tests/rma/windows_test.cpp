// Window creation, attributes, attached regions, and error classes.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "rma/test_window.hpp"

namespace dunlin::test {
namespace {

using testing::HasSubstr;

constexpr WindowKind created{"", MPI_WIN_FLAVOR_CREATE};
constexpr WindowKind dynamic{"", MPI_WIN_FLAVOR_DYNAMIC};

template <class T>
T* get_attribute(MPI_Win win, int key) {
  T* value = nullptr;
  int found = 0;
  EXPECT_OK(MPI_Win_get_attr(win, key, static_cast<void*>(&value), &found));
  EXPECT_TRUE(found);
  return value;
}

std::string get_hint(MPI_Win win, const char* key) {
  MPI_Info info = MPI_INFO_NULL;
  EXPECT_OK(MPI_Win_get_info(win, &info));
  std::array<char, 100> text{};
  int length = text.size();
  int found = 0;
  MPI_Info_get_string(info, key, &length, text.data(), &found);
  MPI_Info_free(&info);
  return text.data();
}

int put_ints(const void* data, int count, int target, MPI_Aint displacement, MPI_Win win) {
  return MPI_Put(data, count, MPI_INT, target, displacement, count, MPI_INT, win);
}

TEST(Windows, EachRankHasItsOwnSizeAndUnit) {
  for (const bool allocates : {false, true}) {
    const int disp_unit = 4 * (get_world_rank() + 1);
    std::vector<int> user_object(disp_unit);
    int* base = user_object.data();
    MPI_Win win = MPI_WIN_NULL;
    const Hints aligned{{"mpi_minimum_memory_alignment", "4096"}};
    EXPECT_OK(
        allocates
            ? MPI_Win_allocate_c(4L * disp_unit, disp_unit, aligned, MPI_COMM_WORLD, &base, &win)
            : MPI_Win_create_c(base, 4L * disp_unit, disp_unit, aligned, MPI_COMM_WORLD, &win));
    EXPECT_EQ(get_attribute<int>(win, MPI_WIN_BASE), base);
    EXPECT_EQ(*get_attribute<MPI_Aint>(win, MPI_WIN_SIZE), 4 * disp_unit);
    EXPECT_EQ(*get_attribute<int>(win, MPI_WIN_DISP_UNIT), disp_unit);
    EXPECT_EQ(*get_attribute<int>(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    EXPECT_EQ(*get_attribute<int>(win, MPI_WIN_CREATE_FLAVOR),
              allocates ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_CREATE);
    if (allocates) EXPECT_EQ(reinterpret_cast<std::uintptr_t>(base) % 4096, 0U);
    const int rank = get_world_rank();
    MPI_Win_fence(0, win);
    EXPECT_OK(put_ints(&rank, 1, get_next_rank(), 3, win));
    MPI_Win_fence(0, win);
    EXPECT_EQ(base[3 * disp_unit / 4], get_previous_rank());
    EXPECT_OK(MPI_Win_free(&win));
    EXPECT_EQ(win, MPI_WIN_NULL);
  }
}

TEST(Windows, HaveANameAGroupAndHints) {
  const TestWindow window(dynamic, 8, {{"no_locks", "true"}});
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  EXPECT_OK(MPI_Win_set_name(window, "halo  "));
  EXPECT_OK(MPI_Win_get_name(window, name.data(), &length));
  EXPECT_EQ(std::string(name.data(), length), "halo");
  EXPECT_OK(MPI_Win_get_name(MPI_WIN_NULL, name.data(), &length));
  EXPECT_STREQ(name.data(), "MPI_WIN_NULL");

  MPI_Group group = MPI_GROUP_NULL;
  int rank = -1;
  EXPECT_OK(MPI_Win_get_group(window, &group));
  MPI_Group_rank(group, &rank);
  MPI_Group_free(&group);
  EXPECT_EQ(rank, get_world_rank());

  EXPECT_EQ(get_hint(window, "no_locks"), "true");
  EXPECT_EQ(get_hint(window, "accumulate_ordering"), "rar,raw,war,waw");
  EXPECT_OK(
      MPI_Win_set_info(window, Hints{{"accumulate_ordering", "none"}, {"coll_attach", "true"}}));
  EXPECT_EQ(get_hint(window, "accumulate_ordering"), "none");
  EXPECT_EQ(get_hint(window, "coll_attach"), "false");
}

TEST(Windows, SharedSegmentsAreAdjacentUnlessHintedOtherwise) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int rank = 0;
  MPI_Comm_rank(node, &rank);
  for (const char* noncontiguous : {"false", "true"}) {
    int* base = nullptr;
    MPI_Win win = MPI_WIN_NULL;
    const Hints hints{{"alloc_shared_noncontig", noncontiguous}};
    EXPECT_OK(MPI_Win_allocate_shared_c(4L * rank, 4, hints, node, &base, &win));
    MPI_Win_fence(0, win);
    std::fill_n(base, rank, rank);
    MPI_Win_fence(0, win);
    int* end = nullptr;
    for (int owner = 1; owner < get_node_size(); ++owner) {
      MPI_Aint size = 0;
      MPI_Aint disp_unit = 0;
      int* memory = nullptr;
      EXPECT_OK(MPI_Win_shared_query_c(win, owner == 1 ? MPI_PROC_NULL : owner, &size, &disp_unit,
                                       &memory));
      EXPECT_EQ(size, disp_unit * owner);
      EXPECT_EQ(std::count(memory, memory + owner, owner), owner);
      if (end) EXPECT_EQ(memory == end, noncontiguous == std::string("false"));
      end = memory + owner;
    }
    MPI_Win_free(&win);
  }
  MPI_Comm_free(&node);
}

TEST(Windows, SharedQueryReturnsOnlyMappedMemory) {
  const TestWindow window({"", MPI_WIN_FLAVOR_ALLOCATE}, sizeof(int));
  *window.get_local_memory<int>() = get_world_rank();
  window.synchronize();
  MPI_Aint size = -1;
  int disp_unit = 0;
  int* memory = nullptr;
  EXPECT_OK(MPI_Win_shared_query(window, get_next_rank(), &size, &disp_unit, &memory));
  if (!is_local_peer(get_next_rank())) EXPECT_EQ(size, 0);
  if (size) EXPECT_EQ(*memory, get_next_rank());
  EXPECT_CLASS(MPI_Win_shared_query(TestWindow(dynamic, 8), 0, &size, &disp_unit, &memory),
               MPI_ERR_RMA_FLAVOR);
}

TEST(Windows, BadCreationFailsOnEveryRank) {
  int element = 0;
  void* base = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  EXPECT_CLASS(MPI_Win_create(&element, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Win_create(&element, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
  const MPI_Aint size = get_world_rank() == get_world_size() - 1 ? 1L << 61 : 8;
  EXPECT_CLASS(MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
               MPI_ERR_NO_MEM);
  EXPECT_CLASS(MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
               get_node_size() == get_world_size() ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED);
}

using Range = ForEachWindow;

// After the first access to a region, small operations take the fast path.
TEST_P(Range, FastPathChecksArguments) {
  const TestWindow window(GetParam(), 64);
  const int target = get_next_rank();
  const MPI_Aint displacement = window.get_displacement(target);
  int value = 5;
  int old = 0;
  MPI_Win_lock_all(0, window);
  EXPECT_OK(put_ints(&value, 1, target, displacement, window));
  EXPECT_OK(MPI_Win_flush(target, window));
  EXPECT_CLASS(put_ints(nullptr, 1, target, displacement, window), MPI_ERR_BUFFER);
  EXPECT_CLASS(put_ints(&value, -1, target, displacement, window), MPI_ERR_COUNT);
  EXPECT_CLASS(put_ints(&value, 1, get_world_size(), displacement, window), MPI_ERR_RANK);
  EXPECT_CLASS(
      MPI_Accumulate(&value, 1, MPI_INT, target, displacement, 1, MPI_INT, MPI_NO_OP, window),
      MPI_ERR_OP);
  EXPECT_CLASS(MPI_Fetch_and_op(&value, nullptr, MPI_INT, target, displacement, MPI_SUM, window),
               MPI_ERR_ARG);
  EXPECT_OK(MPI_Accumulate(&value, 1, MPI_INT, target, displacement, 1, MPI_INT, MPI_SUM, window));
  EXPECT_OK(MPI_Fetch_and_op(&value, &old, MPI_INT, target, displacement, MPI_REPLACE, window));
  MPI_Win_unlock_all(window);
  EXPECT_EQ(old, 10);
  EXPECT_CLASS(put_ints(&old, 1, target, displacement, window), MPI_ERR_RMA_SYNC);
  EXPECT_CLASS(MPI_Win_flush(target, window), MPI_ERR_RMA_SYNC);
  window.synchronize();
  EXPECT_EQ(*window.get_local_memory<int>(), 5);
}

TEST_P(Range, AccessOutsideFailsAndWritesNothing) {
  constexpr int count = 32;
  const TestWindow window(GetParam(), count * sizeof(int));
  const int target = get_next_rank();
  const MPI_Aint last = window.get_displacement(target, (count - 1) * sizeof(int));
  std::array<int, 2> data{7, 7};
  MPI_Datatype noncontiguous = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, count, MPI_INT, &noncontiguous);
  MPI_Type_commit(&noncontiguous);
  MPI_Win_lock_all(0, window);
  EXPECT_OK(put_ints(data.data(), 1, target, window.get_displacement(target, 4), window));
  EXPECT_CLASS(put_ints(data.data(), 2, target, last, window), MPI_ERR_RMA_RANGE);
  EXPECT_CLASS(put_ints(data.data(), 1, target, INT64_MAX - 1, window), MPI_ERR_RMA_RANGE);
  EXPECT_CLASS(MPI_Put(data.data(), 2, MPI_INT, target, window.get_displacement(target), 1,
                       noncontiguous, window),
               MPI_ERR_RMA_RANGE);
  EXPECT_CLASS(MPI_Get(data.data(), 2, MPI_INT, target, last, 2, MPI_INT, window),
               MPI_ERR_RMA_RANGE);
  EXPECT_CLASS(MPI_Accumulate(data.data(), 2, MPI_INT, target, last, 2, MPI_INT, MPI_SUM, window),
               MPI_ERR_RMA_RANGE);
  EXPECT_CLASS(MPI_Fetch_and_op(data.data(), &data[1], MPI_INT, target, last + 1, MPI_SUM, window),
               MPI_ERR_RMA_RANGE);
  EXPECT_OK(put_ints(data.data(), 0, target, last + 100, window));
  EXPECT_OK(MPI_Win_unlock_all(window));
  MPI_Type_free(&noncontiguous);
  window.synchronize();
  EXPECT_EQ(window.get_local_memory<int>()[1], 7);
  EXPECT_EQ(std::count(window.get_local_memory<int>(), window.get_local_memory<int>() + count, 0),
            count - 1);
}

INSTANTIATE_TEST_SUITE_P(, Range, testing::ValuesIn(get_window_kinds()), get_kind_name);

void ignore_operands(void* /*in*/, void* /*inout*/, int* /*count*/, MPI_Datatype* /*type*/) {}

TEST(Arguments, InvalidValuesReturnTheirErrorClass) {
  const TestWindow win(created, 64);
  std::array<int, 4> data{};
  int* const buffer = data.data();
  MPI_Op user_object = MPI_OP_NULL;
  MPI_Op_create(ignore_operands, 1, &user_object);
  MPI_Win_lock_all(0, win);
  EXPECT_CLASS(put_ints(buffer, 1, get_world_size(), 0, win), MPI_ERR_RANK);
  EXPECT_CLASS(put_ints(buffer, 1, 0, -1, win), MPI_ERR_DISP);
  EXPECT_CLASS(MPI_Put(buffer, 2, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
  EXPECT_CLASS(MPI_Get(buffer, 1, MPI_INT, 0, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
  EXPECT_CLASS(MPI_Accumulate(buffer, 1, MPI_INT, 0, 0, 1, MPI_INT, user_object, win), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Accumulate(buffer, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Accumulate(buffer, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
  EXPECT_CLASS(MPI_Accumulate(buffer, 2, MPI_INT, 0, 0, 1, MPI_DOUBLE, MPI_SUM, win), MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Compare_and_swap(buffer, buffer + 1, buffer + 2, MPI_FLOAT, 0, 0, win),
               MPI_ERR_TYPE);
  EXPECT_CLASS(MPI_Win_attach(win, buffer, 4), MPI_ERR_RMA_FLAVOR);
  EXPECT_OK(MPI_Accumulate(buffer, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, win));
  EXPECT_OK(put_ints(buffer, 1, MPI_PROC_NULL, 0, win));
  EXPECT_OK(MPI_Fetch_and_op(buffer, buffer + 1, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, win));
  MPI_Win_unlock_all(win);
  EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
  EXPECT_CLASS(MPI_Win_lock(-7, 0, 0, win), MPI_ERR_LOCKTYPE);
  MPI_Op_free(&user_object);
}

TEST(Epochs, CallsOutOfOrderFailAndLeaveTheWindowUsable) {
  const TestWindow win(created, 64);
  MPI_Win handle = win;
  const int value = 5;
  int flag = 0;
  for (const int code : {put_ints(&value, 1, 0, 0, win), MPI_Win_unlock(0, win),
                         MPI_Win_unlock_all(win), MPI_Win_flush(0, win), MPI_Win_flush_all(win),
                         MPI_Win_complete(win), MPI_Win_wait(win), MPI_Win_test(win, &flag)}) {
    EXPECT_CLASS(code, MPI_ERR_RMA_SYNC);
  }
  EXPECT_OK(MPI_Win_fence(0, win));
  EXPECT_OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, win));
  for (const int code :
       {MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_Win_lock_all(0, win), MPI_Win_fence(0, win),
        MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_Win_free(&handle)}) {
    EXPECT_CLASS(code, MPI_ERR_RMA_SYNC);
  }
  if (get_world_size() > 1) EXPECT_CLASS(put_ints(&value, 1, 1, 0, win), MPI_ERR_RMA_SYNC);
  EXPECT_OK(MPI_Win_unlock(0, win));
  EXPECT_CLASS(put_ints(&value, 1, 0, 0, win), MPI_ERR_RMA_SYNC);

  EXPECT_OK(MPI_Win_fence(0, win));
  EXPECT_OK(put_ints(&value, 1, get_next_rank(), 0, win));
  EXPECT_THAT(get_error_message(MPI_Win_lock_all(0, win)), HasSubstr("end it with MPI_Win_fence"));
  EXPECT_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
  EXPECT_EQ(*win.get_local_memory<int>(), value);
  EXPECT_CLASS(put_ints(&value, 1, 0, 0, win), MPI_ERR_RMA_SYNC);
}

TEST(Epochs, TestEndsAnExposureOnceAllOriginsAreComplete) {
  const TestWindow win(created, sizeof(int) * get_world_size());
  std::vector<int> ranks(get_world_size());
  std::ranges::iota(ranks, 0);
  MPI_Group all = make_group(ranks);
  for (const int assertion : {0, +MPI_MODE_NOCHECK}) {
    int is_complete = 0;
    const int value = 1 + assertion;
    EXPECT_OK(MPI_Win_post(all, assertion, win));
    EXPECT_OK(MPI_Win_test(win, &is_complete));
    EXPECT_FALSE(is_complete);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_OK(MPI_Win_start(all, assertion, win));
    for (const int rank : ranks) put_ints(&value, 1, rank, sizeof(int) * get_world_rank(), win);
    EXPECT_OK(MPI_Win_complete(win));
    while (!is_complete) MPI_Win_test(win, &is_complete);
    EXPECT_EQ(std::count(win.get_local_memory<int>(),
                         win.get_local_memory<int>() + get_world_size(), value),
              get_world_size());
  }
  MPI_Group_free(&all);
}

// A dynamic window with nothing attached, and an array of the same size on each rank.
class Regions : public testing::TestWithParam<const char*> {
 protected:
  Regions() {
    MPI_Win_create_dynamic(Hints{{"coll_attach", GetParam()}}, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    const auto start = reinterpret_cast<MPI_Aint>(elements.data());
    MPI_Sendrecv(&start, 1, MPI_AINT, get_previous_rank(), 0, &target_start, 1, MPI_AINT,
                 get_next_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  ~Regions() override { EXPECT_OK(MPI_Win_free(&win)); }

  int attach_elements(int first, int count) {
    return MPI_Win_attach(win, &elements[first], sizeof(int) * count);
  }
  MPI_Aint get_displacement(int element) const { return target_start + 4L * element; }
  int put_element(int element, int value) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, get_next_rank(), 0, win);
    const int code = put_ints(&value, 1, get_next_rank(), get_displacement(element), win);
    EXPECT_OK(MPI_Win_unlock(get_next_rank(), win));
    MPI_Barrier(MPI_COMM_WORLD);
    return code;
  }

  std::vector<int> elements = std::vector<int>(20000);
  MPI_Win win = MPI_WIN_NULL;
  MPI_Aint target_start = 0;
};

TEST_P(Regions, AnAddressCanBeAttachedAgainWithAnotherSize) {
  EXPECT_OK(attach_elements(0, 8));
  EXPECT_OK(put_element(7, 1));
  EXPECT_OK(MPI_Win_detach(win, elements.data()));
  EXPECT_CLASS(put_element(7, 2), MPI_ERR_RMA_RANGE);
  EXPECT_OK(attach_elements(0, 4));
  EXPECT_OK(put_element(3, 3));
  EXPECT_THAT(get_error_message(put_element(4, 4)),
              HasSubstr("past the end of the 16-byte region"));
  EXPECT_THAT(std::vector(&elements[3], &elements[8]), testing::ElementsAre(3, 0, 0, 0, 1));
}

TEST_P(Regions, OverlapsAndUnknownBasesAreRejected) {
  EXPECT_OK(attach_elements(4, 4));
  for (const auto& [first, count] : {std::pair{4, 4}, {2, 3}, {7, 3}, {5, 1}, {0, 12}}) {
    EXPECT_CLASS(attach_elements(first, count), MPI_ERR_RMA_ATTACH);
  }
  EXPECT_CLASS(MPI_Win_attach(win, elements.data(), -1), MPI_ERR_SIZE);
  EXPECT_CLASS(MPI_Win_detach(win, &elements[5]), MPI_ERR_BASE);
  EXPECT_OK(attach_elements(5, 0));
  EXPECT_OK(MPI_Win_detach(win, &elements[5]));
  EXPECT_OK(put_element(5, 1));
}

TEST_P(Regions, OneDatatypeSpansSeveralDisjointRegions) {
  constexpr int regions = 5;
  for (int i = 0; i < regions; ++i) EXPECT_OK(attach_elements(4 * i, 2));
  MPI_Datatype pairs = MPI_DATATYPE_NULL;
  MPI_Type_vector(regions, 2, 4, MPI_INT, &pairs);
  MPI_Type_commit(&pairs);
  std::vector<int> data(2L * regions);
  std::vector<int> old(data.size());
  std::vector<int> sums(data.size());
  std::ranges::iota(data, 1);
  const int target = get_next_rank();
  MPI_Win_fence(0, win);
  EXPECT_CLASS(
      MPI_Put(data.data(), 2 * regions, MPI_INT, target, get_displacement(1), 1, pairs, win),
      MPI_ERR_RMA_RANGE);
  EXPECT_OK(MPI_Put(data.data(), 2 * regions, MPI_INT, target, get_displacement(0), 1, pairs, win));
  MPI_Win_fence(0, win);
  EXPECT_OK(MPI_Accumulate(data.data(), 2 * regions, MPI_INT, target, get_displacement(0), 1, pairs,
                           MPI_SUM, win));
  EXPECT_OK(MPI_Get_accumulate(data.data(), 2 * regions, MPI_INT, old.data(), 2 * regions, MPI_INT,
                               target, get_displacement(0), 1, pairs, MPI_SUM, win));
  MPI_Win_fence(0, win);
  EXPECT_OK(MPI_Get(sums.data(), 2 * regions, MPI_INT, target, get_displacement(0), 1, pairs, win));
  MPI_Win_fence(0, win);
  MPI_Type_free(&pairs);
  for (int i = 0; i < 2 * regions; ++i) {
    EXPECT_EQ(old[i], 2 * data[i]);
    EXPECT_EQ(sums[i], 3 * data[i]);
    EXPECT_EQ(elements[i / 2 * 4 + i % 2], 3 * data[i]);
    EXPECT_EQ(elements[i / 2 * 4 + 2 + i % 2], 0);
  }
}

TEST_P(Regions, ThousandsAttachAndDetachInRandomOrder) {
  std::vector<int> order(get_node_size() == get_world_size() && GetParam()[0] == 'f' ? 10000 : 300);
  std::ranges::iota(order, 0);
  std::ranges::shuffle(order, std::mt19937(1));
  for (const int i : order) attach_elements(2 * i, 1);
  for (const int i : order) {
    if (i % 3 == 0) MPI_Win_detach(win, &elements[2L * i]);
  }
  int mismatch_count = 0;
  MPI_Win_fence(0, win);
  for (const int& i : order) {
    const int found =
        get_error_class(put_ints(&i, 1, get_next_rank(), get_displacement(2 * i), win));
    mismatch_count += found != (i % 3 ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
  }
  MPI_Win_fence(0, win);
  for (const int i : order) mismatch_count += elements[2L * i] != (i % 3 ? i : 0);
  EXPECT_EQ(mismatch_count, 0);
}

INSTANTIATE_TEST_SUITE_P(CollAttach, Regions, testing::Values("false", "true"));

}  // namespace
}  // namespace dunlin::test
