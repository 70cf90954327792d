// The first step of each rank of a multi-host job.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <print>
#include <ranges>

#include "base/error.hpp"
#include "boot/pmi_wire.hpp"
#include "mpiexec/cpu_plan.hpp"
#include "mpiexec/external_launcher.hpp"
#include "mpiexec/gpus.hpp"
#include "mpiexec/rank_identity.hpp"
#include "os/environment.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

// The setup's words are the host map, the rank file's cores, and then the command line.
constexpr std::size_t command_line_index = 2;

// Describes `host_by_rank` as runs of FIRST_HOST:HOST_COUNT:RANKS_PER_HOST. Both a block and a
// round-robin mapping of many hosts take few runs.
std::string encode_host_runs(const std::vector<int>& host_by_rank) {
  std::vector<std::array<int, 3>> runs;
  for (const auto& block : host_by_rank | std::views::chunk_by(std::equal_to())) {
    const int length = static_cast<int>(block.size());
    if (!runs.empty() && runs.back()[0] + runs.back()[1] == block.front() &&
        runs.back()[2] == length) {
      ++runs.back()[1];
    } else {
      runs.push_back({block.front(), 1, length});
    }
  }
  std::string text;
  for (const auto& [first, host_count, length] : runs)
    text += format_text("{}:{}:{},", first, host_count, length);
  return text;
}

std::vector<int> decode_host_runs(std::string_view text) {
  std::vector<int> host_by_rank;
  for (const std::string& run : os::split_text(text, ",")) {
    const ArgumentList fields = os::split_text(run, ":");
    for (int offset = 0; offset < std::stoi(fields.at(1)); ++offset) {
      host_by_rank.insert(host_by_rank.end(), std::stoi(fields.at(2)),
                          std::stoi(fields[0]) + offset);
    }
  }
  return host_by_rank;
}

int read_own_rank(std::ptrdiff_t size) {
  for (const char* name : {"PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}) {
    const int rank = os::parse_int(os::get_environment_variable(name)).value_or(-1);
    if (rank >= 0 && rank < size) return rank;
  }
  fail(ErrorClass::other, "the launcher has set none of PMI_RANK, PMIX_RANK and SLURM_PROCID");
}

void set_variable(const std::string& variable) {
  const std::size_t equals = variable.find('=');
  setenv(variable.substr(0, equals).c_str(), variable.c_str() + equals + 1, 1);
}

void bind_rank(const Options& options, const RankIdentity& identity,
               const ArgumentList& cores_by_rank) {
  const std::vector<topo::CpuSet> plan =
      plan_cpus(options, identity.local_size, cores_by_rank, nullptr);
  const topo::CpuSet& cpus = plan[identity.local_rank];
  if (identity.local_rank == 0) warn_of_oversubscribed_threads({}, identity.rank, cpus);
  if (options.gpus_per_rank > 0) {
    set_variable(format_text("{}={}", visible_gpus_variable,
                             assign_gpus(plan, options.gpus_per_rank)[identity.local_rank]));
  }
  const cpu_set_t mask = topo::make_affinity_mask(cpus);
  if (!topo::is_topology_synthetic() && sched_setaffinity(0, sizeof mask, &mask) != 0) {
    fail_with_errno(ErrorClass::spawn, format_text("cannot bind rank {} to the CPUs {}",
                                                   identity.rank, topo::to_string(cpus)));
  }
}

void redirect_output(const OutputOptions& options, const RankIdentity& identity) {
  for (const auto& [stream, pattern] :
       {std::pair(STDOUT_FILENO, options.stdout_path), {STDERR_FILENO, options.stderr_path}}) {
    if (pattern.empty()) continue;
    // Truncating a file that ranks share could remove another rank's output.
    const bool is_private = pattern.contains("%r") || pattern.contains("%R");
    dup2(open_output_file(expand_rank_pattern(pattern, identity), is_private).get(), stream);
  }
  if (options.should_merge_stderr) dup2(STDOUT_FILENO, STDERR_FILENO);
}

}  // namespace

bool has_binding_options(const Options& options) {
  const topo::BindingPolicy& policy = options.binding;
  return policy.bind_to || policy.map_by > topo::ObjectType::machine || policy.cpus_per_rank > 0 ||
         options.core_list || options.rankfile || options.gpus_per_rank > 0;
}

std::string encode_rank_setup(const Options& options, const HostMap& map) {
  ArgumentList words{encode_host_runs(map.host_by_rank), map.cores_by_rank |
                                                             std::views::join_with(' ') |
                                                             std::ranges::to<std::string>()};
  words.append_range(options.command_line);
  // The ranks may have another working directory.
  for (const auto& [option, pattern] : {std::pair("--outfile-pattern", options.output.stdout_path),
                                        {"--errfile-pattern", options.output.stderr_path}}) {
    if (pattern.empty()) continue;
    const auto last_program = words.end() - 2;  // "--" and its name
    words.insert(last_program, {option, os::make_absolute_path(pattern)});
  }
  return boot::pmi::join_words(words);
}

void exec_rank(const std::string& setup, const ArgumentList& command) {
  const ArgumentList words = boot::pmi::split_words(setup);
  if (words.size() <= command_line_index || command.empty()) {
    fail(ErrorClass::arg, "the launcher truncated the command line of a rank");
  }
  const Options options = parse_options({words.begin() + command_line_index, words.end()}).value();
  const std::vector<int> host_by_rank = decode_host_runs(words[0]);
  const ArgumentList cores_by_rank = os::split_text(words[1], " ");
  RankIdentity identity{.rank = read_own_rank(std::ssize(host_by_rank)),
                        .size = static_cast<int>(host_by_rank.size())};
  ArgumentList local_cores;
  for (int rank = 0; rank < identity.size; ++rank) {
    if (host_by_rank[rank] != host_by_rank[identity.rank]) continue;
    if (rank == identity.rank) identity.local_rank = identity.local_size;
    ++identity.local_size;
    if (!cores_by_rank.empty()) local_cores.push_back(cores_by_rank.at(rank));
  }
  std::ranges::for_each(make_rank_variables(identity), set_variable);
  if (has_binding_options(options)) bind_rank(options, identity, local_cores);
  if (options.should_report_bindings) {
    std::println(stderr, "mpiexec: rank {} runs on {}, CPUs {}", identity.rank, os::get_host_name(),
                 topo::to_string(topo::get_allowed_cpus()));
  }
  redirect_output(options.output, identity);
  execvp(command[0].c_str(), os::to_c_strings(command).data());
  fail_with_errno(errno == ENOENT ? ErrorClass::no_such_file : ErrorClass::spawn,
                  "cannot run " + command[0]);
}

}  // namespace dunlin::mpiexec
