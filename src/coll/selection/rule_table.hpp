// The default selection: the first rule of a collective whose algorithm is applicable and
// preferred.
#pragma once

#include <span>

#include "coll/selection/algorithm.hpp"

namespace dunlin::coll {

struct Rule {
  const Algorithm* algorithm = nullptr;
  Predicate is_preferred = nullptr;  // null means always
};

// In order of priority. Empty for the kinds that are not collectives.
std::span<const Rule> get_rules(Kind kind);
bool has_shared_memory_rule(Kind kind);

const Algorithm& select_default_algorithm(const Invocation& invocation);

}  // namespace dunlin::coll
