// Small text files, such as those of /proc and /sys, and their fields.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dunlin::os {

// The file's contents, or nullopt with errno set.
std::optional<std::string> read_text_file(const std::string& path);

// The non-empty fields between any of the characters in `separators`.
std::vector<std::string> split_text(std::string_view text, std::string_view separators);

// A null-terminated array of pointers into `strings`, for exec.
std::vector<char*> to_c_strings(const std::vector<std::string>& strings);

// Returns nullopt unless all of `text` is a decimal integer.
std::optional<int> parse_int(std::string_view text);

}  // namespace dunlin::os
