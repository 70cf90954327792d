#include "base/config.hpp"

#include <algorithm>
#include <csignal>
#include <list>
#include <mutex>

#include "base/error.hpp"
#include "base/no_destructor.hpp"
#include "base/settings.hpp"

namespace dunlin {
namespace {

std::string read_text_setting(std::string_view name) {
  const Setting& setting = get_setting(name);
  try {
    return setting.get_text();
  } catch (const Error&) {
    return std::string(setting.default_value);
  }
}

int read_number_setting(std::string_view name) { return std::stoi(read_text_setting(name)); }
bool read_flag_setting(std::string_view name) { return read_text_setting(name) == "1"; }

// `values` must have an entry for each of the setting's choices.
template <class T>
T read_choice_setting(std::string_view name,
                      std::initializer_list<std::pair<std::string_view, T>> values) {
  const std::string choice = read_text_setting(name);
  for (const auto& [text, value] : values) {
    if (text == choice) return value;
  }
  fail(ErrorClass::intern, "{}={} has no value in Config", name, choice);
}

Config parse_config() {
  using enum Config::InitialErrhandler;
  using DeadlockAction = Config::DeadlockAction;
  return {
      .coll_algorithm = read_text_setting("DUNLIN_COLL_ALGORITHM"),
      .connect_timeout_seconds = read_number_setting("DUNLIN_CONNECT_TIMEOUT"),
      .forced_copy_method = read_choice_setting<std::optional<CopyMethod>>(
          "DUNLIN_COPY", {{"auto", std::nullopt},
                          {"ring", CopyMethod::pipelined},
                          {"direct", CopyMethod::single_copy}}),
      .is_cuda_enabled = read_choice_setting<bool>("DUNLIN_CUDA", {{"auto", true}, {"off", false}}),
      .deadline = read_text_setting("DUNLIN_DEADLINE"),
      .deadlock_action = read_choice_setting<DeadlockAction>("DUNLIN_DEADLOCK",
                                                             {{"abort", DeadlockAction::abort},
                                                              {"print", DeadlockAction::print},
                                                              {"ignore", DeadlockAction::ignore}}),
      .is_fault_tolerant = read_flag_setting("DUNLIN_FAULT_TOLERANCE"),
      .hierarchy = read_text_setting("DUNLIN_HIERARCHY"),
      .initial_errhandler = read_choice_setting<Config::InitialErrhandler>(
          "DUNLIN_INITIAL_ERRHANDLER", {{"mpi_errors_are_fatal", errors_are_fatal},
                                        {"mpi_errors_abort", errors_abort},
                                        {"mpi_errors_return", errors_return}}),
      .memory_alloc_kinds = read_text_setting("DUNLIN_MEMORY_ALLOC_KINDS"),
      .endpoint_policy = read_choice_setting<Config::EndpointPolicy>(
          "DUNLIN_NETWORK_ENDPOINTS", {{"auto", Config::EndpointPolicy::on_conflict},
                                       {"shared", Config::EndpointPolicy::shared},
                                       {"per_vci", Config::EndpointPolicy::per_vci}}),
      .allows_network_ports = read_flag_setting("DUNLIN_NETWORK_PORTS"),
      .allows_tagged_rendezvous =
          read_choice_setting<bool>("DUNLIN_NETWORK_RENDEZVOUS", {{"auto", true}, {"rma", false}}),
      .allows_builtin_tcp =
          read_choice_setting<bool>("DUNLIN_NETWORK_TCP", {{"auto", true}, {"libfabric", false}}),
      .network_timeout_seconds = read_number_setting("DUNLIN_NETWORK_TIMEOUT"),
      .shares_nic_claims =
          read_choice_setting<bool>("DUNLIN_NIC_CLAIMS", {{"user", true}, {"job", false}}),
      .nic_pattern = read_text_setting("DUNLIN_NICS"),
      .is_async_progress_enabled =
          read_choice_setting<bool>("DUNLIN_PROGRESS", {{"auto", true}, {"off", false}}),
      .ranks_per_node = read_number_setting("DUNLIN_RANKS_PER_NODE"),
      .reordering = read_choice_setting<Config::Reordering>(
          "DUNLIN_REORDER", {{"auto", Config::Reordering::nodes_and_numa},
                             {"nodes", Config::Reordering::nodes},
                             {"off", Config::Reordering::off}}),
      .is_report_enabled = read_flag_setting("DUNLIN_REPORT"),
      .report_path = read_text_setting("DUNLIN_REPORT_FILE"),
      .forces_rma_messages =
          read_choice_setting<bool>("DUNLIN_RMA", {{"auto", false}, {"messages", true}}),
      .wait_table_signal = read_choice_setting<int>(
          "DUNLIN_SIGNAL", {{"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"none", 0}}),
      .is_task_farm = read_flag_setting("DUNLIN_TASK_FARM"),
      .trace_path = read_text_setting("DUNLIN_TRACE"),
      .xpmem = read_text_setting("DUNLIN_XPMEM"),
  };
}

}  // namespace

const Config& reload_config() {
  static constinit std::mutex reload_mutex;
  // Other threads may still refer to any earlier Config. Reusing equal ones bounds the list.
  static NoDestructor<std::list<Config>> configs;
  const std::scoped_lock lock(reload_mutex);
  Config config = parse_config();
  auto entry = std::ranges::find(*configs, config);
  if (entry == configs->end()) entry = configs->insert(entry, std::move(config));
  current_config.store(&*entry, std::memory_order_release);
  return *entry;
}

}  // namespace dunlin
