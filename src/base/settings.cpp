#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "base/text.hpp"

namespace dunlin {
namespace {

constinit std::mutex overrides_mutex;

std::map<const Setting*, std::string>& get_overrides() {
  static NoDestructor<std::map<const Setting*, std::string>> values;
  return *values;
}

std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substitution_cost = diagonal + (letter != b[j - 1] ? 1 : 0);
      diagonal = row[j];
      row[j] = std::min({substitution_cost, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// The entry of the |-separated `choices` that equals `value`, ignoring case. Empty if there is
// none.
std::string_view find_choice(std::string_view value, std::string_view choices) {
  for (std::size_t start = 0, end = 0; start < choices.size(); start = end + 1) {
    end = std::min(choices.find('|', start), choices.size());
    if (equals_ignoring_case(choices.substr(start, end - start), value)) {
      return choices.substr(start, end - start);
    }
  }
  return {};
}

}  // namespace

std::string Setting::normalize_value(std::string_view value) const {
  std::string_view expected;
  switch (type) {
    case Type::flag:
      if (!find_choice(value, "1|true|yes|on").empty()) return "1";
      if (!find_choice(value, "0|false|no|off").empty()) return "0";
      expected = "0 or 1";
      break;
    case Type::number: {
      int parsed = 0;
      const auto [end, error] = std::from_chars(value.begin(), value.end(), parsed);
      if (error == std::errc{} && end == value.end() && parsed >= 0) return std::string(value);
      expected = "a non-negative integer";
      break;
    }
    case Type::choice:
      if (const auto choice = find_choice(value, choices); !choice.empty()) {
        return std::string(choice);
      }
      expected = choices;
      break;
    case Type::text:
      return std::string(value);
  }
  fail(ErrorClass::other, "{} is \"{}\"; expected {}", name, value, expected);
}

std::string Setting::get_text() const {
  const std::scoped_lock lock(overrides_mutex);
  if (const auto found = get_overrides().find(this); found != get_overrides().end()) {
    return found->second;
  }
  const char* value = std::getenv(std::string(name).c_str());
  return value && *value ? normalize_value(value) : std::string(default_value);
}

std::int64_t Setting::get_number() const { return std::stoll(get_text()); }

void Setting::set_value(std::string_view value) const {
  {
    const std::scoped_lock lock(overrides_mutex);
    get_overrides().insert_or_assign(this, normalize_value(value));
  }
  reload_config();
}

const Setting& get_setting(std::string_view name) {
  const auto table = get_all_settings();
  for (const Setting& row : table) {
    if (row.name == name) return row;
  }
  const auto nearest = std::ranges::min_element(table, [&](auto& a, auto& b) {
    return compute_edit_distance(a.name, name) < compute_edit_distance(b.name, name);
  });
  fail(ErrorClass::other, "{} is not a setting; did you mean {}? dunlin-info lists them all", name,
       nearest->name);
}

void check_settings() {
  reload_config();
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("DUNLIN_") && !variable.starts_with("DUNLIN_JOB_")) {
      get_setting(variable.substr(0, variable.find('='))).get_text();
    }
  }
}

}  // namespace dunlin
