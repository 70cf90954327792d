#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "base/error_class.hpp"
#include "base/format.hpp"

namespace dunlin {

// Thrown on cold paths and caught by the entry point, which adds the call's name and the rank.
// `message` names the argument or cause, and what was expected.
struct Error {
  ErrorClass error_class = ErrorClass::other;
  std::string message;
  int user_code = 0;  // the return code of a failed user callback, propagated unchanged
};

// The result of a cold check whose caller decides when to throw.
using CheckResult = std::expected<void, Error>;

[[noreturn, gnu::cold]] void throw_error(ErrorClass error_class, std::string_view format,
                                         std::format_args arguments);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorClass error_class,
                                                 std::format_string<Args...> format,
                                                 Args... arguments) {
  throw_error(error_class, format.get(), std::make_format_args(arguments...));
}

// Fails with the message "`description`: " followed by the text of errno.
[[noreturn, gnu::cold]] void fail_with_errno(ErrorClass error_class, std::string_view description);

}  // namespace dunlin
