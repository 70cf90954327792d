#include "tool/source/symbolizer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/format.hpp"
#include "os/fd.hpp"
#include "os/text_file.hpp"

namespace dunlin::tool {
namespace {

std::string get_base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Returns two lines: the function, then the file and line. Empty if addr2line is not installed.
std::string run_addr2line(std::string file, std::string offset, os::Nanoseconds deadline) {
  std::array<int, 2> pipe_fds{};
  if (os::get_monotonic_time() >= deadline || pipe2(pipe_fds.data(), O_CLOEXEC) != 0) return {};
  const os::Fd output_fd(pipe_fds[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = "addr2line";
  std::string flags = "-Cfe";
  const std::array<char*, 5> arguments{program.data(), flags.data(), file.data(), offset.data()};
  const std::array<char*, 1> empty_environment{};  // the program's may preload libraries
  pid_t child = 0;
  const int spawn_error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(),
                                       empty_environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_fds[1]);
  if (spawn_error) return {};

  std::string text;
  std::array<char, 1024> chunk{};
  for (ssize_t read_bytes = 1; read_bytes > 0;) {
    pollfd readable{output_fd.get(), POLLIN, 0};
    const auto remaining_milliseconds =
        static_cast<int>((deadline - os::get_monotonic_time()) / os::millisecond);
    if (remaining_milliseconds <= 0 || ::poll(&readable, 1, remaining_milliseconds) <= 0) {
      kill(child, SIGKILL);
      break;
    }
    read_bytes = read(output_fd.get(), chunk.data(), chunk.size());
    text.append(chunk.data(), std::max<ssize_t>(read_bytes, 0));
  }
  waitpid(child, nullptr, 0);
  return text;
}

}  // namespace

const std::string& Symbolizer::describe(const std::string& location) {
  if (location.starts_with('=')) return cache_[location] = location.substr(1);
  const auto [entry, is_new] = cache_.try_emplace(location, get_base_name(location));
  std::string& description = entry->second;
  const std::size_t plus_index = location.rfind('+');
  if (!is_new || plus_index == std::string::npos) return description;
  const std::vector<std::string> lines = os::split_text(
      run_addr2line(location.substr(0, plus_index), location.substr(plus_index + 1), deadline_),
      "\n");
  if (lines.size() < 2 || lines[0] == "??") return description;
  const std::string source = get_base_name(lines[1].substr(0, lines[1].find(" (discriminator")));
  if (!source.ends_with(":?") && !source.ends_with(":0")) description = source;
  return description = format_text("{} ({})", lines[0], description);
}

}  // namespace dunlin::tool
