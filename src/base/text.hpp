#pragma once

#include <algorithm>
#include <string_view>

namespace dunlin {

// For ASCII letters only, so that the program's locale has no effect.
constexpr char to_lower(char character) {
  return character >= 'A' && character <= 'Z' ? static_cast<char>(character - 'A' + 'a')
                                              : character;
}

constexpr bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, to_lower, to_lower);
}

}  // namespace dunlin
