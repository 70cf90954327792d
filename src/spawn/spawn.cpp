#include "spawn/spawn.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/settings.hpp"
#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "comm/init.hpp"
#include "engine/request/task_request.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"
#include "spawn/connect_accept.hpp"
#include "spawn/connections.hpp"
#include "spawn/port.hpp"

namespace dunlin::spawn {
namespace {

constexpr int max_process_count = 1 << 24;

// Written once, within MPI_Init. The reference keeps another communicator from taking its index.
constinit Comm* parent_comm = nullptr;

// Launchers differ in their search paths, and some abort the job if they find no executable. So the
// root searches, and defers to them only for a named host, which may have other files.
void resolve_executable(boot::Command& command, const std::string& search_path) {
  std::string& name = command.arguments[0];
  std::string directories = name.starts_with('/') ? "/" : command.directory + ":.";
  if (!name.contains('/')) {
    directories =
        format_text("{}:{}:{}", search_path, os::get_environment_variable("PATH"), directories);
  }
  if (const std::optional<std::string> found = os::find_program(directories, name)) {
    if (!name.starts_with('/')) name = os::make_absolute_path(*found);
  } else if (command.host.empty()) {
    fail(ErrorClass::spawn, "cannot find an executable file called {}", name);
  }
}

boot::Command make_command(const SpawnArguments& spawn_arguments, int index) {
  if (!spawn_arguments.commands[index]) fail(ErrorClass::arg, "command {} is null", index);
  const Info* info = spawn_arguments.get_info(index);
  const auto get_hint = [&](const char* key) { return get_info_value(info, key).value_or(""); };
  boot::Command command{.arguments = {spawn_arguments.commands[index]},
                        .rank_count = spawn_arguments.rank_counts[index],
                        .directory = os::make_absolute_path(get_hint("wdir")),
                        .host = get_hint("host"),
                        .variables = os::split_text(get_hint("env"), "\n")};
  if (!command.directory.starts_with('/')) {
    fail(ErrorClass::spawn, "the working directory does not exist");
  }
  for (const auto& [key, name] :
       {std::pair{"mpi_initial_errhandler", "DUNLIN_INITIAL_ERRHANDLER"},
        std::pair{"mpi_memory_alloc_kinds", "DUNLIN_MEMORY_ALLOC_KINDS"}}) {
    if (const auto value = get_info_value(info, key)) {
      command.variables.push_back(
          format_text("{}={}", name, get_setting(name).normalize_value(*value)));
    }
  }
  if (spawn_arguments.arguments) {
    for (char** argument = spawn_arguments.arguments[index]; argument && *argument; ++argument) {
      command.arguments.emplace_back(*argument);
    }
  }
  resolve_executable(command, get_hint("path"));
  // Other launchers would not tell the children how this process came to load Dunlin.
  for (const char* name : {"LD_AUDIT", "GLIBC_TUNABLES"}) {
    const char* value =
        boot::get_job().get_placement().has_process_manager ? std::getenv(name) : nullptr;
    if (value) {
      command.variables.insert(command.variables.begin(), format_text("{}={}", name, value));
    }
  }
  return command;
}

int count_processes(const SpawnArguments& spawn_arguments) {
  if (spawn_arguments.count < 1) {
    fail(ErrorClass::arg, "count is {}; expected 1 or more", spawn_arguments.count);
  }
  if (!spawn_arguments.commands || !spawn_arguments.rank_counts) {
    fail(ErrorClass::arg, "array_of_commands or array_of_maxprocs is null at the root");
  }
  int total = 0;
  for (const int ranks : std::span(spawn_arguments.rank_counts, spawn_arguments.count)) {
    if (ranks < 0 || ranks > max_process_count - total) {
      fail(ErrorClass::arg, "maxprocs is {}; expected 1 to {} in all", ranks, max_process_count);
    }
    total += ranks;
  }
  if (total == 0) fail(ErrorClass::arg, "maxprocs is 0; expected 1 or more");
  return total;
}

LeaderSocket launch_children(const SpawnArguments& spawn_arguments, std::string_view handshake) {
  std::vector<boot::Command> commands(spawn_arguments.count);
  for (int i = 0; i < spawn_arguments.count; ++i) commands[i] = make_command(spawn_arguments, i);
  std::erase_if(commands, [](const boot::Command& command) { return command.rank_count == 0; });
  boot::Job& job = boot::get_job();
  Port port(job.get_placement().has_process_manager ? std::optional(Port::Network())
                                                    : std::nullopt);
  job.spawn_job(commands, port.get_name());
  return port.accept_client(handshake);
}

}  // namespace

Ref<Comm> spawn_job(const SpawnArguments& spawn_arguments, Rank root, Comm& comm, int* error_codes,
                    int failure_code) {
  int requested_count = 0;  // known at the root only
  try {
    Ref<Comm> children = connect_accept(comm, root, [&](std::string_view local_data) {
      requested_count = count_processes(spawn_arguments);
      return launch_children(spawn_arguments, local_data);
    });
    if (error_codes) std::fill_n(error_codes, children->get_peer_count(), 0);
    return children;
  } catch (const Error& error) {
    // The root's failures reach all ranks.
    if (error.error_class == ErrorClass::spawn) {
      run_task(comm.get_vci(),
               coll::bcast(comm.get_team(),
                           make_byte_buffer(&requested_count, sizeof requested_count), root));
      if (error_codes) std::fill_n(error_codes, requested_count, failure_code);
    }
    throw;
  }
}

void connect_to_parent() {
  const std::string& port = boot::get_job().get_placement().parent_port;
  if (port.empty()) return;
  const Ref<Comm> comm = connect_group(port.c_str(), nullptr, 0, get_world_comm());
  comm->set_name("MPI_COMM_PARENT");
  comm->add_handle();
  comm->retain();
  parent_comm = comm.get();
}

Comm* get_parent_comm() { return parent_comm ? Comm::find(parent_comm->get_index()) : nullptr; }

}  // namespace dunlin::spawn
