#include "base/error.hpp"

#include <cerrno>
#include <system_error>

namespace dunlin {

void throw_error(ErrorClass error_class, std::string_view format, std::format_args arguments) {
  throw Error{error_class, vformat_text(format, arguments)};
}

void fail_with_errno(ErrorClass error_class, std::string_view description) {
  const int error_number = errno;
  fail(error_class, "{}: {}", description, std::generic_category().message(error_number));
}

}  // namespace dunlin
