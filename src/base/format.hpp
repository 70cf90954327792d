// std::format with one out-of-line std::vformat. Each translation unit that calls std::format
// instantiates the whole formatting engine, which takes about three seconds to compile.
#pragma once

#include <format>
#include <string>
#include <string_view>

namespace dunlin {

std::string vformat_text(std::string_view format, std::format_args arguments);

template <class... Args>
std::string format_text(std::format_string<const Args&...> format, const Args&... arguments) {
  return vformat_text(format.get(), std::make_format_args(arguments...));
}

}  // namespace dunlin
