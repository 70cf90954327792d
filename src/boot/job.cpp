#include "boot/job.hpp"

#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <unordered_map>
#include "boot/launcher_protocol.hpp"
#include "os/environment.hpp"

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/path_decisions.hpp"
#include "boot/host_rank_table.hpp"
#include "boot/launchers.hpp"
#include "boot/name_service.hpp"
#include "boot/pmi_wire.hpp"
#include "topo/binding.hpp"
#include "topo/hierarchy.hpp"

namespace dunlin::boot {
namespace {

// Tasks of a launcher that offers no protocol would each run as a job of one, and seem to work.
// A batch script is no such task: Slurm counts a step's tasks only within srun.
void reject_unconnected_tasks() {
  struct LauncherVariable {
    const char* variable;
    const char* advice;
  };
  for (const auto [variable, advice] :
       {LauncherVariable{"SLURM_STEP_NUM_TASKS", "add --mpi=pmi2 or --mpi=pmix to srun"},
        LauncherVariable{"OMPI_COMM_WORLD_SIZE", "use Dunlin's mpiexec, or Open MPI 5's"},
        LauncherVariable{"PMI_SIZE", "use Dunlin's mpiexec, or Hydra"}}) {
    const char* value = std::getenv(variable);
    if (!value || std::strtol(value, nullptr, 10) <= 1 || get_config().is_task_farm) continue;
    fail(ErrorClass::other,
         "the launcher started {} tasks ({}) but offers neither PMI nor PMIx, so they cannot find "
         "each other; {}, or set DUNLIN_TASK_FARM=1 to run each as a job of one rank",
         value, variable, advice);
  }
}

// Programs that this one starts are jobs of their own, on whichever library.
void remove_detector_variables() {
  const std::string fd_text = os::get_environment_variable(detector_variable);
  if (fd_text.empty()) return;
  if (os::get_environment_variable("PMI_FD") == fd_text) unsetenv("PMI_FD");
  unsetenv("OMPI_MCA_pml");
  unsetenv(detector_variable);
}

void print_final_message(std::string_view message) {
  // Not fflush(nullptr), which would wait for a thread that is blocked reading a stream.
  std::fflush(stdout);
  std::string line(message);
  if (!line.empty() && line.back() != '\n') line += '\n';
  std::fputs(line.c_str(), stderr);
  fcloseall();
}

std::unique_ptr<Job> join_job() {
  remove_detector_variables();
  if (const char* options = std::getenv(ignored_options_variable)) {
    for (const std::string& option : pmi::split_words(options)) {
      record_path_decision("mpiexec " + option, "ignored", "it tunes another MPI library");
    }
  }
  // Otherwise a bad value would first show in the middle of the run, at some collective.
  topo::parse_hierarchy_types(get_config().hierarchy);
  // mpiexec removes the variables of an outer launcher, so any that are set belong to an inner one.
  for (const auto join_launcher : {join_pmi, join_pmix, join_mpiexec}) {
    if (std::unique_ptr<Job> job = join_launcher()) return job;
  }
  reject_unconnected_tasks();
  return create_singleton_job();
}

}  // namespace

void assign_nodes(Placement& placement, std::span<const int> host_by_rank) {
  struct NodeAssignment {
    int node = 0;
    std::int64_t rank_count = 0;
  };
  const std::int64_t ranks_per_node = get_config().ranks_per_node;
  std::unordered_map<int, NodeAssignment> last_node;  // by host
  placement.node_count = 0;
  placement.node_by_rank.reserve(host_by_rank.size());
  for (const int host : host_by_rank) {
    NodeAssignment& assignment = last_node[host];
    if (assignment.rank_count == 0 || assignment.rank_count == ranks_per_node) {
      assignment = {.node = placement.node_count++};
    }
    ++assignment.rank_count;
    placement.node_by_rank.push_back(assignment.node);
  }
  placement.host_count = static_cast<int>(last_node.size());
  for (int rank = 0; rank < placement.size; ++rank) {
    if (placement.node_by_rank[rank] != placement.node_by_rank[placement.rank]) continue;
    if (rank < placement.rank) ++placement.local_index;
    placement.local_ranks.push_back(rank);
  }
}

void enable_line_buffering() {
  struct stat file{};
  const bool unbuffered = __fbufsize(stdout) == 1;
  if (unbuffered || fstat(fileno(stdout), &file) != 0 || !S_ISFIFO(file.st_mode)) return;
  std::fflush(stdout);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
}

Job::Job() = default;
Job::~Job() = default;

void Job::register_host_rank(int table_file, int host_rank, int rank_count) {
  table_ = std::make_unique<HostRankTable>(os::Fd(table_file), rank_count);
  host_rank_ = host_rank;
  topo::CpuSet cpus = topo::get_allowed_cpus();
  if (topo::is_topology_synthetic()) {
    cpus = table_->get_entries()[host_rank].cpus;
    if (cpus.none()) {
      cpus = topo::plan_binding(topo::get_local_machine(), ~cpus, rank_count, {})[host_rank];
    }
  }
  table_->register_rank(host_rank, cpus);
  placement_.cpus = topo::make_affinity_mask(cpus);
}

void Job::set_active(bool is_in_use) {
  table_->get_entries()[host_rank_].is_active.store(is_in_use, std::memory_order_relaxed);
}

void Job::register_gpu(std::string_view pci_address) { table_->register_gpu(pci_address); }

cpu_set_t Job::find_spare_cpus() const {
  cpu_set_t launcher_cpus{};
  if (topo::is_topology_synthetic() ||
      sched_getaffinity(getppid(), sizeof launcher_cpus, &launcher_cpus) != 0) {
    return {};
  }
  std::vector<topo::CpuSet> bindings;
  topo::CpuSet unused_cpus = topo::make_cpu_set(launcher_cpus);
  for (const HostRankTable::RankEntry& entry : table_->get_entries()) {
    unused_cpus &= ~bindings.emplace_back(entry.cpus);
  }
  if (unused_cpus.none()) return {};
  return topo::make_affinity_mask(
      topo::select_spare_cpus(topo::get_local_machine(), unused_cpus, bindings, host_rank_));
}

void Job::report_blocked(os::Nanoseconds now) {
  table_->get_entries()[host_rank_].blocked_time.store(now, std::memory_order_relaxed);
}

void Job::add_job_connection() {
  HostRankTable::RankEntry& entry = table_->get_entries()[host_rank_];
  entry.job_connection_count.fetch_add(1, std::memory_order_relaxed);
  entry.was_connected.store(true, std::memory_order_release);
}

void Job::remove_job_connection() {
  table_->get_entries()[host_rank_].job_connection_count.fetch_sub(1, std::memory_order_relaxed);
}

NameService& Job::get_name_service() { return get_host_name_service(); }

bool Job::is_active() const {
  return table_->get_entries()[host_rank_].is_active.load(std::memory_order_relaxed);
}

topo::NicAssignment Job::claim_nics(std::span<const topo::NicCandidate> candidates) {
  if (get_config().shares_nic_claims) nic_claims_ = std::make_unique<NicClaims>();
  if (candidates.size() == 1) {
    if (nic_claims_) nic_claims_->claim_nic(candidates[0].name);
    return {.order = {0}, .assigned_count = 1, .local_count = 1};
  }
  topo::NicAssignment assignment = table_->claim_nics(
      topo::get_local_machine(topo::DeviceDiscovery::enabled), candidates, nic_claims_.get());
  record_path_decision("NIC", candidates[assignment.order[0]].name, assignment.describe_reason());
  return assignment;
}

void Job::remove_on_failure(const std::string& path) {
  const std::scoped_lock lock(temporary_files_mutex_);
  if (temporary_files_.add(path)) report_temporary_file(path);
}

void Job::exit_alone(int status, std::string_view message) {
  print_final_message(message);
  _exit(status);
}

void Job::abort(int status, std::string_view message, AbortCause cause) {
  print_final_message(message);
  if (const auto observer = abort_observer.load()) observer(cause);
  {
    const std::scoped_lock lock(temporary_files_mutex_);
    temporary_files_.remove_all();
  }
  // An exit status has eight bits, and a failure must not turn into 0.
  if (status != 0 && status % 256 == 0) status = 1;
  terminate_job(status & 255);
  _exit(status);
}

Job& get_job() {
  static Job* const joined_job = join_job().release();
  return *joined_job;
}

}  // namespace dunlin::boot
