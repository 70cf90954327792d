#include "base/config.hpp"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <ranges>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace dunlin {
namespace {

class ConfigTest : public testing::Test {
 protected:
  void set_variable(std::string_view name, std::string_view value) {
    setenv(names_.emplace_back(name).c_str(), std::string(value).c_str(), 1);
  }
  void TearDown() override {
    for (const std::string& name : names_) unsetenv(name.c_str());
    reload_config();
  }

 private:
  std::vector<std::string> names_;
};

TEST_F(ConfigTest, EnvironmentIsReadAtInitializationOnly) {
  set_variable("DUNLIN_COPY", "Direct");
  set_variable("DUNLIN_SIGNAL", "usr2");
  set_variable("DUNLIN_NETWORK_PORTS", "yes");
  set_variable("DUNLIN_CONNECT_TIMEOUT", "7");
  check_settings();
  set_variable("DUNLIN_CONNECT_TIMEOUT", "8");
  EXPECT_EQ(get_config().forced_copy_method, CopyMethod::single_copy);
  EXPECT_EQ(get_config().wait_table_signal, SIGUSR2);
  EXPECT_TRUE(get_config().allows_network_ports);
  EXPECT_EQ(get_config().connect_timeout_seconds, 7);
}

TEST_F(ConfigTest, EveryChoiceHasItsOwnValue) {
  for (const Setting& setting : get_all_settings()) {
    std::vector<const Config*> configs;
    for (const auto choice : std::views::split(setting.choices, '|')) {
      set_variable(setting.name, std::string_view(choice));
      const Config* config = &reload_config();
      EXPECT_FALSE(std::ranges::contains(configs, config)) << setting.name;
      configs.push_back(config);
    }
  }
}

TEST_F(ConfigTest, InvalidValueDoesNotHideTheErrorHandler) {
  set_variable("DUNLIN_INITIAL_ERRHANDLER", "mpi_errors_return");
  set_variable("DUNLIN_CONNECT_TIMEOUT", "soon");
  EXPECT_THROW(check_settings(), Error);
  EXPECT_EQ(get_config().initial_errhandler, Config::InitialErrhandler::errors_return);
  EXPECT_EQ(get_config().connect_timeout_seconds, 180);
}

TEST_F(ConfigTest, WriteReplacesTheConfigAndSurvivesInitialization) {
  const Config& original = reload_config();
  get_setting("DUNLIN_NICS").set_value("eth*");
  EXPECT_EQ(get_config().nic_pattern, "eth*");
  check_settings();
  EXPECT_EQ(get_config().nic_pattern, "eth*");
  EXPECT_NE(original.nic_pattern, "eth*");
  get_setting("DUNLIN_NICS").set_value(original.nic_pattern);
  EXPECT_EQ(&get_config(), &original);
}

}  // namespace
}  // namespace dunlin
