#include "coll/selection/forced_algorithms.hpp"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "coll/selection/rule_table.hpp"

namespace dunlin::coll {
namespace {

std::string join_names(const std::vector<std::string_view>& names) {
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

Kind parse_collective(std::string_view name) {
  std::vector<std::string_view> valid_names;
  for (std::size_t index = 0; index < kind_count; ++index) {
    const auto kind = static_cast<Kind>(index);
    if (get_rules(kind).empty()) continue;
    if (get_collective_name(kind) == name) return kind;
    valid_names.push_back(get_collective_name(kind));
  }
  fail(ErrorClass::arg, "DUNLIN_COLL_ALGORITHM: unknown collective \"{}\"; expected one of: {}",
       name, join_names(valid_names));
}

const Algorithm& parse_algorithm(Kind kind, std::string_view name) {
  std::vector<std::string_view> valid_names;
  for (const Rule& rule : get_rules(kind)) {
    if (rule.algorithm->name == name) return *rule.algorithm;
    if (!std::ranges::contains(valid_names, rule.algorithm->name)) {
      valid_names.push_back(rule.algorithm->name);
    }
  }
  fail(ErrorClass::arg,
       "DUNLIN_COLL_ALGORITHM: unknown algorithm \"{}\" for {}; expected one of: {}", name,
       get_collective_name(kind), join_names(valid_names));
}

}  // namespace

ForcedAlgorithms ForcedAlgorithms::parse(std::string_view text) {
  ForcedAlgorithms forced;
  for (const auto field : std::views::split(text, ',')) {
    const std::string_view entry(field);
    const std::size_t colon = entry.find(':');
    if (colon == std::string_view::npos) {
      fail(ErrorClass::arg,
           "DUNLIN_COLL_ALGORITHM: invalid entry \"{}\"; expected collective:algorithm, such as "
           "allreduce:ring",
           entry);
    }
    const Kind kind = parse_collective(entry.substr(0, colon));
    if (forced.find(kind)) {
      fail(ErrorClass::arg, "DUNLIN_COLL_ALGORITHM: {} has two entries; expected at most one",
           get_collective_name(kind));
    }
    forced.algorithms_[to_index(kind)] = &parse_algorithm(kind, entry.substr(colon + 1));
  }
  return forced;
}

}  // namespace dunlin::coll
