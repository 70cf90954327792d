// Overflow-checked arithmetic on user input. `description` names the quantity in the error message.
#pragma once

#include <cstdint>
#include <utility>

#include "base/error.hpp"

namespace dunlin {

inline std::int64_t checked_add(std::int64_t a, std::int64_t b, const char* description,
                                ErrorClass error_class = ErrorClass::arg) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(error_class, "{} overflows 64 bits ({} + {})", description, a, b);
  }
  return sum;
}

inline std::int64_t checked_multiply(std::int64_t a, std::int64_t b, const char* description,
                                     ErrorClass error_class = ErrorClass::arg) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(error_class, "{} overflows 64 bits ({} * {})", description, a, b);
  }
  return product;
}

}  // namespace dunlin
