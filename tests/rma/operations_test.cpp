// Random operations on every kind of window, against a copy of the target's memory.
#include <algorithm>
#include <array>
#include <complex>
#include <numeric>
#include <random>

#include "rma/test_window.hpp"

namespace dunlin::test {
namespace {

using Operations = ForEachWindow;

// Some elements of an array, as a datatype and as a list.
struct Selection {
  MPI_Datatype type;
  int count;
  std::vector<int> indexes;
  bool derived = false;
};

enum class Call { put, get, accumulate, get_accumulate, fetch_and_op, compare_and_swap };
enum class Form { plain, large_count, request, large_count_request };
enum class Epoch { fence, start, lock, lock_all };

template <class T>
class RandomOperations {
 public:
  static constexpr int element_count = 96 * 1024 / sizeof(T);

  RandomOperations(const WindowKind& kind, MPI_Datatype element)
      : window_(kind, element_count * sizeof(T)),
        element_(element),
        random_(get_world_rank() + 1) {}

  void run(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      target_ = (get_world_rank() + round / 4 + 1) % get_world_size();
      origin_ = (get_world_rank() + (get_world_size() - 1) * (round / 4 + 1)) % get_world_size();
      model_.resize(element_count);
      MPI_Sendrecv(window_.get_local_memory<T>(), element_count, element_, origin_, 0,
                   model_.data(), element_count, element_, target_, 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
      const auto epoch = static_cast<Epoch>(round % 4);
      for (int i = 0; i < 8; ++i) run_epoch(epoch);
      window_.synchronize();
      std::vector<T> expected(element_count);
      MPI_Sendrecv(model_.data(), element_count, element_, target_, 0, expected.data(),
                   element_count, element_, origin_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), window_.get_local_memory<T>()))
          << round;
    }
  }

 private:
  struct IssuedOperation {
    std::vector<T> operands;
    std::vector<T> results;
    std::vector<T> expected;
    Mirror operand_mirror;
    Mirror result_mirror;
  };

  int pick_index(int upper_bound) { return static_cast<int>(random_() % upper_bound); }

  // A put or get is the only operation of its epoch. Accumulates are ordered, so several are
  // issued.
  void run_epoch(Epoch epoch) {
    MPI_Group origins = make_group({origin_});
    MPI_Group targets = make_group({target_});
    if (epoch == Epoch::fence) EXPECT_OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, window_));
    if (epoch == Epoch::start) EXPECT_OK(MPI_Win_post(origins, 0, window_));
    if (epoch == Epoch::start) EXPECT_OK(MPI_Win_start(targets, 0, window_));
    if (epoch == Epoch::lock) EXPECT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target_, 0, window_));
    if (epoch == Epoch::lock_all) EXPECT_OK(MPI_Win_lock_all(0, window_));

    const bool atomic = pick_index(2);
    std::vector<IssuedOperation> issued(atomic ? 6 : 1);
    const int center_index = pick_index(2) ? element_count / 2 : element_count / 8;
    for (IssuedOperation& issued_operation : issued) {
      const auto call =
          static_cast<Call>(atomic ? 2 + pick_index(std::is_integral_v<T> ? 4 : 3) : pick_index(2));
      issue_operation(call, static_cast<Form>(pick_index(epoch >= Epoch::lock ? 4 : 2)),
                      center_index, issued_operation);
    }

    if (epoch == Epoch::fence) EXPECT_OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, window_));
    if (epoch == Epoch::start) EXPECT_OK(MPI_Win_complete(window_));
    if (epoch == Epoch::start) EXPECT_OK(MPI_Win_wait(window_));
    if (epoch == Epoch::lock) EXPECT_OK(MPI_Win_unlock(target_, window_));
    if (epoch == Epoch::lock_all) EXPECT_OK(MPI_Win_unlock_all(window_));
    for (const IssuedOperation& issued_operation : issued) {
      issued_operation.result_mirror.download();
      EXPECT_TRUE(issued_operation.results == issued_operation.expected);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
  }

  // `count` of the first 3 * count + 3 elements: contiguous, strided, reversed, or in two blocks.
  Selection make_selection(int count) {
    Selection selection{element_, count, std::vector<int>(count)};
    std::ranges::iota(selection.indexes, 0);
    const int layout = pick_index(7);
    if (layout > 3) return selection;
    for (int& index : selection.indexes) {
      const std::array mapped_indexes{index + 2, 2 * index, count - 1 - index,
                                      index < count / 2 ? index : index + count};
      index = mapped_indexes[layout];
    }
    MPI_Type_create_indexed_block(count, 1, selection.indexes.data(), element_, &selection.type);
    MPI_Type_commit(&selection.type);
    selection.count = 1;
    selection.derived = true;
    return selection;
  }

  MPI_Op pick_op(Call call) {
    const std::array ops{MPI_SUM, MPI_REPLACE, std::is_integral_v<T> ? MPI_BXOR : MPI_SUM,
                         std::is_arithmetic_v<T> ? MPI_MAX : MPI_SUM, MPI_NO_OP};
    return ops[pick_index(call == Call::accumulate ? 4 : 5)];
  }

  static T combine(MPI_Op op, T operand, T old) {
    if constexpr (std::is_integral_v<T>) {
      if (op == MPI_BXOR) return operand ^ old;
    }
    if constexpr (std::is_arithmetic_v<T>) {
      if (op == MPI_MAX) return std::max(operand, old);
    }
    return op == MPI_SUM ? operand + old : op == MPI_REPLACE ? operand : old;
  }

  void issue_operation(Call call, Form form, int center_index, IssuedOperation& issued_operation) {
    const bool single = call >= Call::fetch_and_op;
    const int max_count = std::array{2, 8, 300, element_count / 3 - 1}[pick_index(4)];
    const int count = single ? 1 : 1 + pick_index(max_count);
    const Selection plain{element_, 1, {0}};
    Selection origin_selection = single ? plain : make_selection(count);
    Selection result_selection = single ? plain : make_selection(count);
    Selection target_selection = single ? plain : make_selection(count);
    const int buffer_count = 3 * count + 3;
    const int first =
        std::clamp(center_index - pick_index(count + 2), 0, element_count - buffer_count);
    const MPI_Op op = call == Call::get                                     ? MPI_NO_OP
                      : call == Call::put || call == Call::compare_and_swap ? MPI_REPLACE
                                                                            : pick_op(call);
    issued_operation.operands.resize(buffer_count);
    for (T& operand : issued_operation.operands) operand = static_cast<T>(pick_index(100));
    if (pick_index(2)) issued_operation.operands[1] = model_[first];
    issued_operation.results.assign(buffer_count, T(77));
    issued_operation.expected = issued_operation.results;
    for (int i = 0; i < count; ++i) {
      T& element = model_[first + target_selection.indexes[i]];
      if (call != Call::put && call != Call::accumulate) {
        issued_operation.expected[result_selection.indexes[i]] = element;
      }
      if (call == Call::compare_and_swap && element != issued_operation.operands[1]) continue;
      element = combine(op, issued_operation.operands[origin_selection.indexes[i]], element);
    }
    issued_operation.operand_mirror = Mirror(issued_operation.operands);
    issued_operation.result_mirror = Mirror(issued_operation.results);
    MPI_Request request = MPI_REQUEST_NULL;
    const MPI_Aint displacement = window_.get_displacement(target_, first * sizeof(T));
    EXPECT_OK(make_call(call, form, {origin_selection, result_selection, target_selection},
                        displacement, op, issued_operation, &request));
    for (Selection* selection : {&origin_selection, &result_selection, &target_selection}) {
      if (selection->derived) MPI_Type_free(&selection->type);
    }
    if (request == MPI_REQUEST_NULL) return;
    EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    issued_operation.result_mirror.download();
    EXPECT_TRUE(issued_operation.results == issued_operation.expected);
    std::ranges::fill(issued_operation.operands, T(99));
    issued_operation.operand_mirror.upload();
  }

  int make_call(Call call, Form form, const std::array<Selection, 3>& selections,
                MPI_Aint displacement, MPI_Op op, IssuedOperation& issued_operation,
                MPI_Request* request) {
    const Selection& origin_selection = selections[0];
    const Selection& result_selection = selections[1];
    const Selection& target_selection = selections[2];
    const T* in = issued_operation.operand_mirror.template data<T>();
    T* out = issued_operation.result_mirror.template data<T>();
    const MPI_Win win = window_;
    const auto call_in_form = [&](auto plain, auto large, auto requested, auto large_requested,
                                  auto... arguments) {
      if (form == Form::plain) return plain(arguments..., win);
      if (form == Form::large_count) return large(arguments..., win);
      if (form == Form::request) return requested(arguments..., win, request);
      return large_requested(arguments..., win, request);
    };
    switch (call) {
      case Call::put:
        return call_in_form(MPI_Put, MPI_Put_c, MPI_Rput, MPI_Rput_c, in, origin_selection.count,
                            origin_selection.type, target_, displacement, target_selection.count,
                            target_selection.type);
      case Call::get:
        return call_in_form(MPI_Get, MPI_Get_c, MPI_Rget, MPI_Rget_c, out, result_selection.count,
                            result_selection.type, target_, displacement, target_selection.count,
                            target_selection.type);
      case Call::accumulate:
        return call_in_form(MPI_Accumulate, MPI_Accumulate_c, MPI_Raccumulate, MPI_Raccumulate_c,
                            in, origin_selection.count, origin_selection.type, target_,
                            displacement, target_selection.count, target_selection.type, op);
      case Call::get_accumulate:
        return call_in_form(MPI_Get_accumulate, MPI_Get_accumulate_c, MPI_Rget_accumulate,
                            MPI_Rget_accumulate_c, in, origin_selection.count,
                            origin_selection.type, out, result_selection.count,
                            result_selection.type, target_, displacement, target_selection.count,
                            target_selection.type, op);
      case Call::fetch_and_op:
        return MPI_Fetch_and_op(in, out, element_, target_, displacement, op, win);
      default:
        return MPI_Compare_and_swap(in, in + 1, out, element_, target_, displacement, win);
    }
  }

  TestWindow window_;
  MPI_Datatype element_;
  std::mt19937 random_;
  int target_ = 0;
  int origin_ = 0;
  std::vector<T> model_;
};

TEST_P(Operations, MatchTheModelOnWords) {
  RandomOperations<std::uint64_t>(GetParam(), MPI_UINT64_T).run(8);
}

TEST_P(Operations, MatchTheModelOnDoubles) {
  RandomOperations<double>(GetParam(), MPI_DOUBLE).run(4);
}

TEST_P(Operations, MatchTheModelOnFloats) { RandomOperations<float>(GetParam(), MPI_FLOAT).run(4); }

TEST_P(Operations, MatchTheModelOnWideElements) {
  RandomOperations<std::complex<double>>(GetParam(), MPI_C_DOUBLE_COMPLEX).run(4);
}

TEST_P(Operations, MaxlocPreservesThePaddingOfPairs) {
  struct Pair {
    std::int16_t value;
    std::int16_t padding;
    int rank;
  };
  constexpr int count = 3000;
  const TestWindow window(GetParam(), count * sizeof(Pair));
  std::vector<Pair> pairs(count);
  for (int i = 0; i < count; ++i) {
    pairs[i] = {static_cast<std::int16_t>(1 + (get_world_rank() + i) % get_world_size()), -1,
                get_world_rank()};
  }
  MPI_Win_lock_all(0, window);
  EXPECT_OK(MPI_Accumulate(pairs.data(), count, MPI_SHORT_INT, 0, window.get_displacement(0), count,
                           MPI_SHORT_INT, MPI_MAXLOC, window));
  MPI_Win_unlock_all(window);
  window.synchronize();
  for (int i = 0; get_world_rank() == 0 && i < count; ++i) {
    const Pair found = window.get_local_memory<Pair>()[i];
    ASSERT_EQ(found.value, get_world_size());
    ASSERT_EQ(found.padding, 0);
    ASSERT_EQ((found.rank + i) % get_world_size(), get_world_size() - 1);
  }
}

TEST_P(Operations, AtomicsAcceptUnalignedAndNarrowElements) {
  const TestWindow window(GetParam(), 128);
  const int target = get_next_rank();
  const std::int32_t increment = 0x01020304;
  const std::uint8_t byte = 200;
  std::array<std::int32_t, 2> before{-1, -1};
  MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
  for (std::int32_t& old : before) {
    EXPECT_OK(MPI_Accumulate(&byte, 1, MPI_UINT8_T, target, window.get_displacement(target), 1,
                             MPI_UINT8_T, MPI_SUM, window));
    EXPECT_OK(MPI_Fetch_and_op(&increment, &old, MPI_INT32_T, target,
                               window.get_displacement(target, 65), MPI_SUM, window));
  }
  MPI_Win_unlock(target, window);
  window.synchronize();
  EXPECT_EQ(before, (std::array{0, increment}));
  std::int32_t sum = 0;
  std::copy_n(window.get_local_memory<char>() + 65, sizeof sum, reinterpret_cast<char*>(&sum));
  EXPECT_EQ(sum, 2 * increment);
  EXPECT_EQ(window.get_local_memory<std::uint16_t>()[0], 400 % 256);
}

TEST_P(Operations, FlushesCompleteManyOutstandingTransfers) {
  constexpr int blocks = 40;
  constexpr int block = 10000;
  const TestWindow window(GetParam(), sizeof(int) * blocks * block);
  const int target = get_next_rank();
  const auto displacement = [&](int i) {
    return window.get_displacement(target, sizeof(int) * i * block);
  };
  std::vector<int> data(block);
  MPI_Win_lock_all(0, window);
  for (int i = 0; i < blocks; ++i) {
    std::ranges::fill(data, i + 1);
    EXPECT_OK(
        MPI_Put(data.data(), block, MPI_INT, target, displacement(i), block, MPI_INT, window));
    EXPECT_OK(i % 2 ? MPI_Win_flush_local(target, window) : MPI_Win_flush_local_all(window));
  }
  EXPECT_OK(MPI_Win_flush_all(window));
  std::vector<std::vector<int>> read_back(blocks, std::vector<int>(block));
  std::vector<int> singles(block);
  for (int i = 0; i < blocks; ++i) {
    EXPECT_OK(MPI_Get(read_back[i].data(), block, MPI_INT, target, displacement(i), block, MPI_INT,
                      window));
  }
  for (int& issued_operation : singles) {
    MPI_Get(&issued_operation, 1, MPI_INT, target, displacement(6), 1, MPI_INT, window);
  }
  EXPECT_OK(MPI_Win_flush(target, window));
  for (int i = 0; i < blocks; ++i) EXPECT_EQ(std::ranges::count(read_back[i], i + 1), block);
  EXPECT_EQ(std::ranges::count(singles, 7), block);
  MPI_Win_unlock_all(window);
}

INSTANTIATE_TEST_SUITE_P(, Operations, testing::ValuesIn(get_window_kinds()), get_kind_name);

}  // namespace
}  // namespace dunlin::test
