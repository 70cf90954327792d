#include "handles.hpp"

namespace dunlin::test {
namespace {

// The return codes of a key's callbacks, and the deletions that they recorded. Values point into
// `slots`.
struct CallbackState {
  std::array<int, 8> slots{};
  int copy_result = MPI_SUCCESS;
  int delete_result = MPI_SUCCESS;
  Ints deleted;
};

template <class Handle>
int copy_to_next(Handle /*old*/, int /*key*/, void* state, void* in, void* out, int* flag) {
  *static_cast<int**>(out) = static_cast<int*>(in) + 1;
  *flag = 1;
  return static_cast<CallbackState*>(state)->copy_result;
}

template <class Handle>
int record_deletion(Handle /*object*/, int /*key*/, void* value, void* state) {
  auto& callback_state = *static_cast<CallbackState*>(state);
  callback_state.deleted.push_back(
      static_cast<int>(static_cast<int*>(value) - callback_state.slots.data()));
  return callback_state.delete_result;
}

template <class Handle>
int* get_attribute(int (*get)(Handle, int, void*, int*), Handle object, int key) {
  int* value = nullptr;
  int found = -1;
  EXPECT_OK(get(object, key, static_cast<void*>(&value), &found));
  return found ? value : nullptr;
}

class Attributes : public testing::Test {
 protected:
  void SetUp() override {
    MPI_Comm_dup(MPI_COMM_SELF, comm.get_address());
    for (int& key : keys) {
      EXPECT_OK(MPI_Comm_create_keyval(copy_to_next<MPI_Comm>, record_deletion<MPI_Comm>, &key,
                                       &callback_state));
    }
  }
  void TearDown() override {
    for (int& key : keys) {
      EXPECT_OK(MPI_Comm_free_keyval(&key));
      EXPECT_EQ(key, MPI_KEYVAL_INVALID);
    }
  }
  static int* get(MPI_Comm object, int key) {
    return get_attribute(MPI_Comm_get_attr, object, key);
  }

  CallbackState callback_state;
  int* const slots = callback_state.slots.data();
  std::array<int, 3> keys{};
  Comm comm;  // freed after its keys
};

TEST_F(Attributes, AreReplacedAndDeletedThroughTheCallback) {
  EXPECT_EQ(get(comm, keys[0]), nullptr);
  EXPECT_OK(MPI_Comm_set_attr(comm, keys[0], slots + 1));
  EXPECT_OK(MPI_Comm_set_attr(comm, keys[0], slots + 2));
  EXPECT_EQ(get(comm, keys[0]), slots + 2);
  EXPECT_OK(MPI_Comm_delete_attr(comm, keys[0]));
  EXPECT_EQ(get(comm, keys[0]), nullptr);
  EXPECT_EQ(callback_state.deleted, (Ints{1, 2}));
}

TEST_F(Attributes, AreCopiedByDuplicatesOnlyAndFreedNewestFirst) {
  for (const int i : {1, 0, 2}) MPI_Comm_set_attr(comm, keys[i], slots + 2L * i);
  Comm copy, split_comm;
  EXPECT_OK(MPI_Comm_dup(comm, copy.get_address()));
  EXPECT_OK(MPI_Comm_split(comm, 0, 0, split_comm.get_address()));
  EXPECT_EQ(get(copy, keys[1]), slots + 3);
  EXPECT_EQ(get(split_comm, keys[1]), nullptr);
  EXPECT_OK(MPI_Comm_free(copy.get_address()));
  EXPECT_EQ(callback_state.deleted, (Ints{5, 1, 3}));
}

TEST_F(Attributes, PropagateTheCodeOfAFailingCallback) {
  MPI_Comm_set_attr(comm, keys[0], slots);
  callback_state.copy_result = callback_state.delete_result = MPI_ERR_QUOTA;
  Comm copy;
  EXPECT_CLASS(MPI_Comm_dup(comm, copy.get_address()), MPI_ERR_QUOTA);
  EXPECT_TRUE(copy.is_null());
  EXPECT_CLASS(MPI_Comm_free(comm.get_address()), MPI_ERR_QUOTA);
  EXPECT_EQ(get(comm, keys[0]), slots);
  callback_state.delete_result = MPI_SUCCESS;
}

TEST_F(Attributes, MayBeDeletedAndTheirKeysFreedByCallbacks) {
  const auto delete_attributes = [](MPI_Comm object, int key, void* other_key, void* /*state*/) {
    EXPECT_OK(MPI_Comm_delete_attr(object, key));
    EXPECT_OK(MPI_Comm_delete_attr(object, *static_cast<int*>(other_key)));
    return MPI_Comm_free_keyval(&key);
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_attributes, &key, nullptr);
  MPI_Comm_set_attr(comm, keys[0], slots + 4);
  MPI_Comm_set_attr(comm, key, keys.data());
  EXPECT_OK(MPI_Comm_free_keyval(&key));
  EXPECT_OK(MPI_Comm_free(comm.get_address()));
  EXPECT_EQ(callback_state.deleted, Ints{4});
}

TEST_F(Attributes, HaveDeprecatedCallsToo) {
  int key = MPI_KEYVAL_INVALID;
  EXPECT_OK(MPI_Keyval_create(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr));
  EXPECT_OK(MPI_Attr_put(comm, key, slots));
  Comm copy;
  MPI_Comm_dup(comm, copy.get_address());
  EXPECT_OK(MPI_Attr_delete(comm, key));
  EXPECT_EQ(get_attribute(MPI_Attr_get, MPI_Comm(copy), key), slots);
  EXPECT_EQ(get(comm, key), nullptr);
  EXPECT_OK(MPI_Keyval_free(&key));
}

TEST_F(Attributes, PredefinedKeysAreReadOnly) {
  EXPECT_EQ(*get(MPI_COMM_WORLD, MPI_TAG_UB), INT32_MAX);
  EXPECT_EQ(*get(comm, MPI_IO), MPI_ANY_SOURCE);
  EXPECT_EQ(*get(MPI_COMM_WORLD, MPI_APPNUM), 0);
  EXPECT_GE(*get(MPI_COMM_WORLD, MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
  EXPECT_CLASS(MPI_Comm_set_attr(comm, MPI_TAG_UB, slots), MPI_ERR_KEYVAL);
  EXPECT_CLASS(MPI_Comm_delete_attr(comm, MPI_TAG_UB), MPI_ERR_KEYVAL);
  EXPECT_CLASS(MPI_Type_set_attr(MPI_INT, keys[0], slots), MPI_ERR_KEYVAL);
}

TEST_F(Attributes, AreCachedOnDatatypes) {
  int key = MPI_KEYVAL_INVALID;
  EXPECT_OK(MPI_Type_create_keyval(copy_to_next<MPI_Datatype>, record_deletion<MPI_Datatype>, &key,
                                   &callback_state));
  EXPECT_OK(MPI_Type_set_attr(MPI_INT, key, slots));
  MPI_Datatype copy = MPI_DATATYPE_NULL;
  MPI_Type_dup(MPI_INT, &copy);
  EXPECT_EQ(get_attribute(MPI_Type_get_attr, copy, key), slots + 1);
  MPI_Type_free(&copy);
  EXPECT_OK(MPI_Type_delete_attr(MPI_INT, key));
  EXPECT_OK(MPI_Type_free_keyval(&key));
  EXPECT_EQ(callback_state.deleted, (Ints{1, 0}));
}

TEST_F(Attributes, AreCachedOnWindows) {
  int key = MPI_KEYVAL_INVALID;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(slots, sizeof callback_state.slots, 4, MPI_INFO_NULL, MPI_COMM_SELF, &win);
  EXPECT_OK(
      MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, record_deletion<MPI_Win>, &key, &callback_state));
  EXPECT_OK(MPI_Win_set_attr(win, key, slots + 1));
  EXPECT_EQ(get_attribute(MPI_Win_get_attr, win, key), slots + 1);
  EXPECT_EQ(get_attribute(MPI_Win_get_attr, win, MPI_WIN_BASE), slots);
  EXPECT_EQ(*get_attribute(MPI_Win_get_attr, win, MPI_WIN_DISP_UNIT), 4);
  EXPECT_OK(MPI_Win_delete_attr(win, key));
  MPI_Win_set_attr(win, key, slots + 2);
  EXPECT_OK(MPI_Win_free_keyval(&key));
  MPI_Win_free(&win);
  EXPECT_EQ(callback_state.deleted, (Ints{1, 2}));
}

}  // namespace
}  // namespace dunlin::test
