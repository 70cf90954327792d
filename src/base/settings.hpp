// The table of settings. It defines the DUNLIN_* variables, MPI_T, dunlin-info and the docs.
// The library reads their values through config.hpp.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace dunlin {

struct Setting {
  enum class Type { flag, number, choice, text };

  std::string_view name;  // with its DUNLIN_ prefix
  Type type;
  std::string_view default_value;
  std::string_view choices;  // separated by |
  std::string_view description;

  // The effective value. A flag is "0" or "1".
  std::string get_text() const;
  std::int64_t get_number() const;
  // The canonical form of `value`, ignoring case except for Type::text. Fails if it is invalid.
  std::string normalize_value(std::string_view value) const;
  // Validates `value` and overrides the environment variable with it.
  void set_value(std::string_view value) const;
};

std::span<const Setting> get_all_settings();

// The setting `name`, such as "DUNLIN_COPY".
const Setting& get_setting(std::string_view name);

// Reloads the Config from the environment. Fails on a DUNLIN_* variable with an unknown name or an
// invalid value, and suggests a correction. Names that begin with DUNLIN_JOB_ belong to the
// launcher.
void check_settings();

}  // namespace dunlin
