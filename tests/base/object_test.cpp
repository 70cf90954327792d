#include "base/object.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace dunlin {
namespace {

struct TestObject : Object<TestObject> {
  explicit TestObject(int& live_count) : live_count(live_count) { ++live_count; }
  ~TestObject() { --live_count; }
  int& live_count;
};

TEST(Object, OutlivesItsHandleWhileReferenced) {
  int live_count = 0;
  auto object = make_ref<TestObject>(live_count);
  const auto index = object->get_index();
  object->add_handle();
  EXPECT_EQ(TestObject::find(index), object.get());
  object->release_handle();
  EXPECT_EQ(TestObject::find(index), nullptr);
  EXPECT_EQ(live_count, 1);
  object = {};
  EXPECT_EQ(live_count, 0);
}

TEST(Object, LookupSpansSeveralChunks) {
  int live_count = 0;
  std::vector<Ref<TestObject>> objects;
  for (int i = 0; i < 40000; ++i) {
    objects.emplace_back(make_ref<TestObject>(live_count))->add_handle();
  }
  for (const auto& object : objects) {
    ASSERT_EQ(TestObject::find(object->get_index()), object.get());
    object->release_handle();
  }
  EXPECT_EQ(TestObject::find(IndexTable::index_limit + 5), nullptr);
}

}  // namespace
}  // namespace dunlin
