// Translates the command line for Hydra, PRRTE or Slurm, and executes that launcher.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <ranges>

#include "base/error.hpp"
#include "mpiexec/external_launcher.hpp"
#include "mpiexec/redirection.hpp"
#include "os/environment.hpp"
#include "os/shared_file.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

void append_arguments(ArgumentList& arguments, const ArgumentList& extra_arguments) {
  arguments.append_range(extra_arguments);
}

void reject_if(bool is_requested, std::string_view feature, std::string_view launcher) {
  if (!is_requested) return;
  fail(ErrorClass::arg, "{} cannot be honored under {}; omit it, or see --launcher", feature,
       launcher);
}

std::string join_names(const ArgumentList& names) {
  return names | std::views::join_with(',') | std::ranges::to<std::string>();
}

std::string format_seconds_rounded_up(double seconds) {
  return std::to_string(std::lround(std::ceil(seconds)));
}

// One line for each rank.
ArgumentList list_hosts_by_rank(const HostMap& map, auto format_host) {
  const auto format_index = [&](int index) { return format_host(map.hosts[index]); };
  return map.host_by_rank | std::views::transform(format_index) | std::ranges::to<ArgumentList>();
}

// Returns the path of an anonymous file that survives exec and is freed when the launcher exits.
std::string write_anonymous_file(const ArgumentList& lines) {
  const int fd = os::make_shared_file("dunlin-hosts").release();
  fcntl(fd, F_SETFD, 0);
  for (const std::string& line : lines) dprintf(fd, "%s\n", line.c_str());
  return format_text("/proc/{}/fd/{}", getpid(), fd);
}

std::string resolve_program_name(const Program& program) {
  const std::string& name = program.command[0];
  if (name.contains('/')) return name;
  return os::find_program(
             format_text("{}:{}:.", program.search_path, os::get_environment_variable("PATH")),
             name)
      .value_or(name);
}

// Hydra and PRRTE also accept colon-separated programs. `get_variable_arguments` takes a name and a
// value, and `get_inheritance_arguments` the list of inherited names.
void append_programs(ArgumentList& arguments, const Options& options, auto get_variable_arguments,
                     auto get_inheritance_arguments) {
  for (const Program& program : options.programs) {
    if (&program != options.programs.data()) arguments.emplace_back(":");
    append_arguments(arguments, {"-n", std::to_string(program.rank_count)});
    if (!program.directory.empty()) append_arguments(arguments, {"--wdir", program.directory});
    append_arguments(arguments, get_inheritance_arguments(program.inherited_names));
    std::map<std::string, std::string> variables;
    for (const std::string& variable : program.variables) {
      const std::size_t equals = variable.find('=');
      variables[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
    for (const auto& [name, value] : variables)
      append_arguments(arguments, get_variable_arguments(name, value));
    append_arguments(arguments, program.command);
  }
}

ArgumentList make_hydra_arguments(const Options& options, const HostMap& map) {
  const auto format_user = [](const Host& host) {
    return host.user.empty() ? "" : " user=" + host.user;
  };
  ArgumentList lines;
  for (const Host& host : map.hosts) {
    reject_if(host.port != 0, "port= in a hostfile", "mpiexec.hydra");
    lines.push_back(format_text("{}:{}{}", host.name, host.slot_count, format_user(host)));
  }
  if (options.is_mapped_by_node || !map.is_regular) {
    lines =
        list_hosts_by_rank(map, [&](const Host& host) { return host.name + format_user(host); });
  }
  reject_if(options.stdin_rank > 0, "--stdin", "mpiexec.hydra");
  ArgumentList arguments{"-f", write_anonymous_file(lines)};
  if (!options.output.label.empty())
    append_arguments(arguments, {"-prepend-pattern", options.output.label});
  if (options.is_fault_tolerant) arguments.emplace_back("-disable-auto-cleanup");
  if (options.universe_size > 0) {
    append_arguments(arguments, {"-usize", std::to_string(options.universe_size)});
  }
  if (options.timeout_seconds > 0) {
    setenv("MPIEXEC_TIMEOUT", format_seconds_rounded_up(options.timeout_seconds).c_str(), 1);
  }
  append_programs(
      arguments, options, [](auto& name, auto& value) { return ArgumentList{"-env", name, value}; },
      [](const std::optional<ArgumentList>& names) -> ArgumentList {
        if (!names) return {};
        return names->empty() ? ArgumentList{"-envnone"}
                              : ArgumentList{"-envlist", join_names(*names)};
      });
  return arguments;
}

ArgumentList make_prterun_arguments(const Options& options, const HostMap& map) {
  const auto format_login = [](const Host& host) {
    return (host.user.empty() ? "" : " username=" + host.user) +
           (host.port ? format_text(" port={}", host.port) : "");
  };
  std::vector<int> rank_counts(map.hosts.size());
  for (const int host : map.host_by_rank) ++rank_counts[host];
  ArgumentList lines;
  for (const auto& [host, rank_count] : std::views::zip(map.hosts, rank_counts)) {
    lines.push_back(format_text("{} slots={}{}", host.name, std::max(rank_count, host.slot_count),
                                format_login(host)));
  }
  std::string mapping = options.is_mapped_by_node ? "node" : "slot";
  // When ranks wrap around, PRRTE would order them differently.
  if (!map.is_regular ||
      (!options.is_mapped_by_node && !std::ranges::is_sorted(map.host_by_rank))) {
    lines =
        list_hosts_by_rank(map, [&](const Host& host) { return host.name + format_login(host); });
    mapping = "seq";
  }
  ArgumentList arguments{"--allow-run-as-root",
                         "--hostfile",
                         write_anonymous_file(lines),
                         "--map-by",
                         mapping + ":oversubscribe",
                         "--bind-to",
                         "none"};
  reject_if(!options.output.label.empty() && options.output.label != default_label_pattern,
            "--prepend-pattern", "prterun");
  if (!options.output.label.empty()) append_arguments(arguments, {"--output", "tag"});
  if (options.stdin_rank > 0)
    append_arguments(arguments, {"--stdin", std::to_string(options.stdin_rank)});
  if (options.is_fault_tolerant) append_arguments(arguments, {"--runtime-options", "recoverable"});
  if (options.timeout_seconds > 0) {
    append_arguments(arguments, {"--timeout", format_seconds_rounded_up(options.timeout_seconds)});
  }
  // PRRTE gives only remote ranks its own library directory, which may contain another libfabric.
  setenv("LD_LIBRARY_PATH", "", 0);
  // The other two forward the whole environment by default.
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    for (const char* prefix :
         {"DUNLIN_", "FI_", "OMP_", "LD_LIBRARY_PATH=", "PATH=", "PYTHONPATH="}) {
      if (variable.starts_with(prefix)) append_arguments(arguments, {"-x", *entry});
    }
  }
  append_programs(
      arguments, options,
      [](auto& name, auto& value) { return ArgumentList{"-x", name + "=" + value}; },
      [](const std::optional<ArgumentList>& names) {
        reject_if(names.has_value(), "-envlist or -envnone", "prterun");
        return ArgumentList();
      });
  return arguments;
}

ArgumentList make_srun_arguments(const Options& options, const HostMap& map) {
  if (options.programs.size() > 1) {
    fail(ErrorClass::arg, "srun takes one program; for several, use --launcher mpiexec.hydra");
  }
  const Program& program = options.programs[0];
  ArgumentList arguments{
      "--mpi=pmi2", format_text("--kill-on-bad-exit={}", options.is_fault_tolerant ? 0 : 1),
      "--overcommit", "--distribution=arbitrary", format_text("--ntasks={}", program.rank_count)};
  const ArgumentList lines = list_hosts_by_rank(map, [](const Host& host) {
    reject_if(host.port != 0 || !host.user.empty(), "user= or port= in a hostfile", "srun");
    return host.name;
  });
  setenv("SLURM_HOSTFILE", write_anonymous_file(lines).c_str(), 1);
  reject_if(!options.output.label.empty() && options.output.label != default_label_pattern,
            "--prepend-pattern", "srun");
  if (!options.output.label.empty()) arguments.emplace_back("--label");
  if (options.stdin_rank > 0) arguments.push_back(format_text("--input={}", options.stdin_rank));
  if (has_binding_options(options)) arguments.emplace_back("--cpu-bind=none");
  if (const auto& names = program.inherited_names) {
    arguments.push_back("--export=" + (names->empty() ? "NONE" : join_names(*names)));
  }
  if (options.timeout_seconds > 0) {
    arguments.push_back("--time=0:" + format_seconds_rounded_up(options.timeout_seconds));
  }
  if (!program.directory.empty()) arguments.push_back("--chdir=" + program.directory);
  if (!program.variables.empty()) arguments.emplace_back("/usr/bin/env");
  append_arguments(arguments, program.variables);
  append_arguments(arguments, program.command);
  return arguments;
}

// The variables of `add_redirect_module` must apply to the ranks, and not to the external launcher.
void add_redirection(Program& program) {
  ArgumentList environment(program.variables.rbegin(), program.variables.rend());
  for (char** entry = environ; *entry; ++entry) environment.emplace_back(*entry);
  const ArgumentList original_environment = environment;
  add_redirect_module(resolve_program_name(program), program.command, environment);
  for (std::size_t i = 0; i < environment.size(); ++i) {
    if (i >= original_environment.size() || environment[i] != original_environment[i]) {
      program.variables.push_back(environment[i]);
    }
  }
}

}  // namespace

void exec_external_launcher(Options options, const HostMap& map) {
  const ArgumentList prefix{std::filesystem::read_symlink("/proc/self/exe"), rank_option,
                            encode_rank_setup(options, map)};
  for (Program& program : options.programs) {
    add_redirection(program);
    program.command[0] = resolve_program_name(program);
    program.command.insert_range(program.command.begin(), prefix);
  }
  if (options.stdin_rank < 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ArgumentList candidates{"mpiexec.hydra", "prterun", "srun"};
  if (std::getenv("SLURM_JOB_ID") && options.programs.size() == 1) {
    std::ranges::rotate(candidates, candidates.end() - 1);
  }
  // Hydra ends a job when a signal kills a rank, despite -disable-auto-cleanup.
  if (options.is_fault_tolerant) {
    std::erase(candidates, "mpiexec.hydra");
    candidates.emplace_back("mpiexec.hydra");
  }
  if (!options.launcher.empty()) candidates = {options.launcher};
  for (const std::string& name : candidates) {
    const bool is_path = name.contains('/');
    const auto path = is_path ? name : os::find_program(os::get_environment_variable("PATH"), name);
    const auto make_arguments = name.ends_with("hydra")     ? make_hydra_arguments
                                : name.ends_with("prterun") ? make_prterun_arguments
                                : name.ends_with("srun")    ? make_srun_arguments
                                                            : nullptr;
    if (!make_arguments) {
      fail(ErrorClass::arg, "--launcher is \"{}\"; expected srun, mpiexec.hydra or prterun", name);
    }
    if (!path) continue;
    ArgumentList command{*path};
    append_arguments(command, make_arguments(options, map));
    execv(path->c_str(), os::to_c_strings(command).data());
    fail_with_errno(ErrorClass::spawn, "cannot run " + *path);
  }
  fail(ErrorClass::no_such_file,
       "other hosts need {} in PATH; on Debian, the package mpich has mpiexec.hydra",
       options.launcher.empty() ? "mpiexec.hydra, prterun or srun" : options.launcher);
}

}  // namespace dunlin::mpiexec
