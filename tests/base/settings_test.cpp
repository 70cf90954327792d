#include "base/settings.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/error.hpp"

namespace dunlin {
namespace {

using testing::HasSubstr;

std::string get_settings_error(const char* name, const char* value) {
  setenv(name, value, 1);
  std::string message;
  try {
    check_settings();
  } catch (const Error& error) {
    message = error.message;
  }
  unsetenv(name);
  return message;
}

TEST(Settings, MisspelledNameGetsSuggestion) {
  EXPECT_THAT(get_settings_error("DUNLIN_RANK_PER_NODE", "1"),
              HasSubstr("did you mean DUNLIN_RANKS_PER_NODE?"));
}

TEST(Settings, InvalidValueReportsExpectedValues) {
  EXPECT_THAT(get_settings_error("DUNLIN_COPY", "rings"), HasSubstr("auto|ring|direct"));
  EXPECT_THAT(get_settings_error("DUNLIN_COPY", "auto|ring"), HasSubstr("expected"));
  EXPECT_THAT(get_settings_error("DUNLIN_RANKS_PER_NODE", "-1"), HasSubstr("non-negative integer"));
  EXPECT_THAT(get_settings_error("DUNLIN_RANKS_PER_NODE", "2x"), HasSubstr("non-negative integer"));
  EXPECT_EQ(get_settings_error("DUNLIN_REPORT", "yes"), "");
}

TEST(Settings, ChoicesAreCaseInsensitive) {
  EXPECT_EQ(get_setting("DUNLIN_INITIAL_ERRHANDLER").normalize_value("MPI_ERRORS_RETURN"),
            "mpi_errors_return");
  EXPECT_EQ(get_setting("DUNLIN_SIGNAL").normalize_value("usr2"), "USR2");
  EXPECT_EQ(get_setting("DUNLIN_REPORT").normalize_value("TRUE"), "1");
  EXPECT_EQ(get_setting("DUNLIN_TRACE").normalize_value("Run.json"), "Run.json");
}

TEST(Settings, SetOverridesTheEnvironment) {
  setenv("DUNLIN_TASK_FARM", "on", 1);
  EXPECT_EQ(get_setting("DUNLIN_TASK_FARM").get_text(), "1");
  get_setting("DUNLIN_TASK_FARM").set_value("0");
  EXPECT_EQ(get_setting("DUNLIN_TASK_FARM").get_text(), "0");
}

}  // namespace
}  // namespace dunlin
