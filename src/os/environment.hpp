// Environment variables, the working directory and the program search path.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dunlin::os {

// Empty if it is not set.
std::string get_environment_variable(const char* name);

// Empty, with errno set, if the directory has been removed.
std::string get_working_directory();
// Resolves `path` against the working directory. It stays relative if that has been removed.
std::string make_absolute_path(std::string_view path);

// The first executable file called `name` in the colon-separated `search_path`.
std::optional<std::string> find_program(std::string_view search_path, const std::string& name);

}  // namespace dunlin::os
