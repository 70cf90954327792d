#include "engine/request/task.hpp"

#include <gtest/gtest.h>
#include <string>
#include "base/error.hpp"

namespace dunlin {
namespace {

Task fail_when_ready(const bool& is_ready) {
  co_await ConditionAwaiter{[&] { return is_ready; }};
  fail(ErrorClass::count, "inner");
}

Task catch_error(Task inner, std::string& caught) {
  try {
    co_await inner;
  } catch (const Error& error) {
    caught = error.message;
  }
}

TEST(Task, WaitsForItsChildAndCatchesItsError) {
  bool is_ready = false;
  std::string caught;
  Task task = when_all(catch_error(fail_when_ready(is_ready), caught), Task{});
  EXPECT_FALSE(task.advance());
  is_ready = true;
  EXPECT_TRUE(task.advance());
  EXPECT_FALSE(task.has_failed());
  EXPECT_EQ(caught, "inner");
}

TEST(Task, WhenAllEndsAtFirstError) {
  const bool is_ready = true;
  const bool never_ready = false;
  Task task = when_all(fail_when_ready(never_ready), fail_when_ready(is_ready));
  EXPECT_TRUE(task.advance());
  EXPECT_THROW(task.rethrow_if_failed(), Error);
}

}  // namespace
}  // namespace dunlin
