#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <print>
#include <ranges>
#include <set>

#include "base/settings.hpp"
#include "boot/pmi_wire.hpp"
#include "mpiexec/external_launcher.hpp"
#include "mpiexec/launcher.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

// See `boot::become_option`.
[[noreturn]] void exec_spawned_command(const std::string& encoded_command) {
  ArgumentList arguments = boot::pmi::split_words(encoded_command);
  const auto end = std::ranges::find(arguments, "--");
  if (end == arguments.begin() || arguments.end() - end < 2) {
    fail(ErrorClass::arg, "the launcher truncated the spawned command line");
  }
  if (chdir(arguments[0].c_str()) != 0) {
    fail_with_errno(ErrorClass::spawn, "cannot enter " + arguments[0]);
  }
  for (auto variable = arguments.begin() + 1; variable != end; ++variable) putenv(variable->data());
  const ArgumentList command(end + 1, arguments.end());
  execvp(command[0].c_str(), os::to_c_strings(command).data());
  fail_with_errno(ErrorClass::spawn, "cannot run " + command[0]);
}

// The ranks list them in --report.
void pass_ignored_options(Options& options) {
  if (options.ignored_options.empty()) return;
  const std::set unique_options(std::from_range, options.ignored_options);
  const std::string value = boot::pmi::join_words(ArgumentList(std::from_range, unique_options));
  for (Program& program : options.programs) {
    program.variables.push_back(format_text("{}={}", boot::ignored_options_variable, value));
  }
}

int run_mpiexec(const ArgumentList& arguments) {
  if (arguments.size() == 2 && arguments[0] == boot::become_option) {
    exec_spawned_command(arguments[1]);
  }
  if (arguments.size() > 1 && arguments[0] == rank_option) {
    exec_rank(arguments[1], {arguments.begin() + 2, arguments.end()});
  }
  // A socket or a pipe would otherwise reuse the descriptor of a closed standard stream.
  for (int stream = 0; stream < 3; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  if (std::getenv(boot::adopt_variable)) {
    syscall(SYS_close_range, 3, ~0U, 0);  // children must not inherit the singleton's files
    return Launcher({}).run();
  }
  std::optional<Options> options = parse_options(arguments);
  if (!options) return 0;
  check_settings();
  HostMap map = map_ranks_to_hosts(*options);
  options->is_fault_tolerant = is_setting_enabled(options->programs[0], "DUNLIN_FAULT_TOLERANCE");
  if (options->stdin_rank >= std::ssize(map.host_by_rank)) {
    fail(ErrorClass::arg, "--stdin is {}; expected a rank below {}", options->stdin_rank,
         map.host_by_rank.size());
  }
  pass_ignored_options(*options);
  const bool has_only_local_hosts = std::ranges::all_of(map.hosts, is_local_host, &Host::name);
  if (!has_only_local_hosts || !options->launcher.empty()) exec_external_launcher(*options, map);
  return Launcher(std::move(*options), std::move(map.cores_by_rank)).run();
}

}  // namespace
}  // namespace dunlin::mpiexec

int main(int argc, char** argv) try {
  return dunlin::mpiexec::run_mpiexec({argv + 1, argv + argc});
} catch (const dunlin::Error& error) {
  std::println(stderr, "mpiexec: {}", error.message);
  return dunlin::mpiexec::get_exit_status(error);
}
