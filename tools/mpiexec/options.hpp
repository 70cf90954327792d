// The command line of mpiexec.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topo/binding.hpp"

namespace dunlin::mpiexec {

using ArgumentList = std::vector<std::string>;

constexpr int max_rank_count = 1 << 24;
constexpr const char* default_label_pattern = "[%r] ";

// One colon-separated program of an MPMD command line.
struct Program {
  ArgumentList command;
  int rank_count = 0;  // 0 if unspecified
  std::string directory;
  std::string search_path;
  ArgumentList variables;  // NAME=VALUE; a later entry overrides an earlier one
  std::optional<ArgumentList> inherited_names;  // of the variables that it inherits; by default all
  std::optional<std::string> hosts;             // only if the programs have different ones
};

// Paths and labels are patterns; see `expand_rank_pattern`.
struct OutputOptions {
  std::string label;
  std::string stdout_path;
  std::string stderr_path;
  bool should_copy_files = false;  // to mpiexec's own streams
  bool should_merge_stderr = false;
};

struct Options {
  std::vector<Program> programs;
  topo::BindingPolicy binding;
  std::optional<std::string> core_list;  // the only cores to use
  OutputOptions output;
  int stdin_rank = 0;  // negative for none
  bool should_report_bindings = false;
  bool is_fault_tolerant = false;
  double timeout_seconds = 0;  // 0 for none
  double grace_seconds = -1;   // negative for the default
  int universe_size = 0;
  int ranks_per_host = 0;
  int gpus_per_rank = 0;  // 0 leaves all GPUs visible
  bool is_mapped_by_node = false;
  std::optional<bool> is_ranked_by_node;  // by default as it is mapped
  bool allows_oversubscription = true;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::optional<std::string> rankfile;
  std::string launcher;
  ArgumentList ignored_options;  // those that only tune another library
  // The command line with its files of programs expanded, and without the programs' arguments.
  ArgumentList command_line;
};

// Returns nullopt after printing --help or --version.
std::optional<Options> parse_options(const ArgumentList& arguments);

// The value that the ranks of `program` get for the variable `name`; empty if it is not set.
std::string find_variable_value(const Program& program, const std::string& name);

// Whether the flag setting `name`, such as DUNLIN_TASK_FARM, is on for the ranks of `program`.
bool is_setting_enabled(const Program& program, const std::string& name);

// Throws unless `text`, the value of `option`, is a number from 1 to `max_rank_count`.
int parse_count(std::string_view option, std::string_view text);

}  // namespace dunlin::mpiexec
