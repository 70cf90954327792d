#include "mpiexec/process.hpp"

#include <dirent.h>
#include <sys/prctl.h>

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "mpiexec/redirection.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

std::string_view get_variable_name(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

// Whether the variable would make a rank join the job of an enclosing launcher.
bool belongs_to_outer_job(std::string_view name) {
  return name.starts_with("DUNLIN_JOB_") || name.starts_with("PMI_") ||
         name.starts_with("MPI_LOCAL") || name.starts_with("OMPI_COMM_WORLD_") ||
         name == "PMIX_NAMESPACE" || name == "PMIX_RANK";
}

// A relative name is resolved against the rank's working directory first, then against mpiexec's.
std::string find_program(const Program& program, std::string_view path_variable) {
  const std::string& name = program.command[0];
  const std::string directory = program.directory.empty() ? "." : program.directory;
  std::optional<std::string> found;
  if (!name.contains('/')) {
    found = os::find_program(
        format_text("{}:{}:{}:.", program.search_path, path_variable, directory), name);
    if (!found && access(name.c_str(), F_OK) != 0) {
      fail(ErrorClass::no_such_file, "cannot find the program {} in PATH or the working directory",
           name);
    }
  } else if (!name.starts_with('/') && !program.directory.empty()) {
    found = os::find_program(directory, name);
  }
  const std::string path = found.value_or(!name.contains('/') ? "./" + name : name);
  return program.directory.empty() ? path : os::make_absolute_path(path);
}

struct ExecFailure {
  const char* step = nullptr;
  int error = 0;
};

// Runs between vfork and exec, in the parent's memory, and so makes only system calls.
[[noreturn, gnu::noinline]] void exec_child(const char* path, char* const* arguments,
                                            char* const* environment, const std::string& directory,
                                            const Executable::LaunchParams& launch_params,
                                            pid_t parent, volatile ExecFailure& failure) {
  const auto check_step = [&](bool succeeded, const char* step) {
    if (succeeded) return;
    failure.step = step;
    failure.error = errno;
    _exit(127);
  };
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  for (int stream = 0; stream < 3; ++stream) {
    check_step(dup2(launch_params.streams[stream], stream) >= 0, "connect");
  }
  if (launch_params.cpus) {
    const cpu_set_t mask = topo::make_affinity_mask(*launch_params.cpus);
    check_step(sched_setaffinity(0, sizeof mask, &mask) == 0, "bind");
  }
  if (!directory.empty()) {
    check_step(chdir(directory.c_str()) == 0, "enter the working directory of");
  }
  sigprocmask(SIG_SETMASK, &launch_params.signal_mask, nullptr);
  execvpe(path, arguments, environment);
  check_step(false, "run");
  __builtin_unreachable();
}

}  // namespace

Executable::Executable(const Program& program)
    : command_(program.command), directory_(program.directory) {
  std::map<std::string_view, std::string_view> variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view name = get_variable_name(*entry);
    const bool is_inherited =
        !program.inherited_names || std::ranges::contains(*program.inherited_names, name);
    if (is_inherited && !belongs_to_outer_job(name)) variables[name] = *entry;
  }
  for (const std::string& variable : program.variables) {
    variables[get_variable_name(variable)] = variable;
  }
  std::string pwd_variable;
  if (!directory_.empty()) {
    if (access((directory_ + "/.").c_str(), X_OK) != 0) {
      fail_with_errno(ErrorClass::spawn,
                      format_text("cannot enter the working directory {}", directory_));
    }
    pwd_variable = "PWD=" + std::filesystem::canonical(directory_).string();
    variables["PWD"] = pwd_variable;
  }
  for (const auto& [name, variable] : variables) environment_.emplace_back(variable);
  std::string search_path = find_variable_value(program, "PATH");
  if (search_path.empty()) search_path = os::get_environment_variable("PATH");
  path_ = find_program(program, search_path.empty() ? "/usr/bin:/bin" : search_path);
  add_redirect_module(path_, command_, environment_);
}

pid_t Executable::launch(const LaunchParams& launch_params) const {
  const std::vector<char*> arguments = os::to_c_strings(command_);
  std::vector<char*> environment = os::to_c_strings(launch_params.variables);
  for (const std::string& variable : environment_) {
    if (!std::ranges::contains(launch_params.variables, get_variable_name(variable),
                               get_variable_name)) {
      environment.insert(environment.end() - 1, const_cast<char*>(variable.c_str()));
    }
  }

  const pid_t parent_pid = getpid();
  volatile ExecFailure failure;
  const pid_t child = vfork();  // NOLINT: posix_spawn can set neither affinity nor PDEATHSIG
  if (child == 0) {
    exec_child(path_.c_str(), arguments.data(), environment.data(), directory_, launch_params,
               parent_pid, failure);
  }
  if (child < 0) fail_with_errno(ErrorClass::spawn, "cannot start another process (see ulimit -u)");
  if (const char* step = failure.step) {
    errno = failure.error;
    fail_with_errno(errno == ENOENT ? ErrorClass::no_such_file : ErrorClass::spawn,
                    format_text("cannot {} {}", step, command_[0]));
  }
  return child;
}

std::vector<pid_t> list_descendants() {
  std::vector<pid_t> pids{getpid()};
  for (std::size_t i = 0; i < pids.size(); ++i) {
    const std::string task_path = format_text("/proc/{}/task", pids[i]);
    DIR* task_directory = opendir(task_path.c_str());
    if (!task_directory) continue;
    while (const dirent* task = readdir(task_directory)) {
      const auto children =
          os::read_text_file(format_text("{}/{}/children", task_path, task->d_name));
      for (const std::string& child : os::split_text(children.value_or(""), " \n")) {
        pids.push_back(std::stoi(child));
      }
    }
    closedir(task_directory);
  }
  pids.erase(pids.begin());
  return pids;
}

}  // namespace dunlin::mpiexec
