#include "os/environment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "os/text_file.hpp"

namespace dunlin::os {

std::string get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string get_working_directory() {
  std::array<char, PATH_MAX> path{};
  return getcwd(path.data(), path.size()) ? path.data() : "";
}

std::string make_absolute_path(std::string_view path) {
  std::string directory = path.starts_with('/') ? "" : get_working_directory();
  if (!directory.empty() && !path.empty()) directory += '/';
  return directory.append(path);
}

std::optional<std::string> find_program(std::string_view search_path, const std::string& name) {
  for (std::string& path : split_text(search_path, ":")) {
    path.append("/").append(name);
    struct stat file{};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace dunlin::os
