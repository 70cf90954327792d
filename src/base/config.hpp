// The settings as typed values. settings_table.cpp defines their names, defaults and meaning.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

namespace dunlin {

// How a large transfer moves within a node: by copy-in/copy-out, or directly between the buffers.
enum class CopyMethod : std::uint8_t { pipelined, single_copy };

struct Config {
  enum class DeadlockAction { abort, print, ignore };
  enum class EndpointPolicy { on_conflict, shared, per_vci };
  enum class InitialErrhandler { errors_are_fatal, errors_abort, errors_return };
  enum class Reordering { nodes_and_numa, nodes, off };

  std::string coll_algorithm;
  int connect_timeout_seconds;
  std::optional<CopyMethod> forced_copy_method;
  bool is_cuda_enabled;
  std::string deadline;
  DeadlockAction deadlock_action;
  bool is_fault_tolerant;
  std::string hierarchy;
  InitialErrhandler initial_errhandler;
  std::string memory_alloc_kinds;
  EndpointPolicy endpoint_policy;
  bool allows_network_ports;
  bool allows_tagged_rendezvous;
  bool allows_builtin_tcp;
  int network_timeout_seconds;
  bool shares_nic_claims;
  std::string nic_pattern;
  bool is_async_progress_enabled;
  int ranks_per_node;
  Reordering reordering;
  bool is_report_enabled;
  std::string report_path;
  bool forces_rma_messages;
  int wait_table_signal;  // 0 for none
  bool is_task_farm;
  std::string trace_path;
  std::string xpmem;

  bool operator==(const Config&) const = default;
};

// Written by `reload_config`; a release store publishes an immutable Config that is never freed.
inline constinit std::atomic<const Config*> current_config = nullptr;

// Parses the settings and makes the result current. An invalid value reads as the default, so that
// MPI_Init can report it (`check_settings`) through the configured error handler.
[[gnu::cold]] const Config& reload_config();

// Initialization and each write to an MPI_T control variable replace the result.
inline const Config& get_config() {
  const Config* config = current_config.load(std::memory_order_acquire);
  return config ? *config : reload_config();
}

}  // namespace dunlin
