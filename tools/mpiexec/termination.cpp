// Rank exits, signals, and the termination of jobs.
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <print>

#include "mpiexec/launcher.hpp"
#include "mpiexec/process.hpp"

namespace dunlin::mpiexec {
namespace {

constexpr double default_grace_seconds = 1;
// timeout(1) and batch systems signal both the launcher and its process group.
constexpr std::chrono::milliseconds duplicate_interval(200);
constexpr std::chrono::seconds announcement_delay(1);

std::string get_signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name ? format_text("SIG{}", name) : format_text("signal {}", signal);
}

}  // namespace

std::string Launcher::RankSlot::describe() const {
  const std::string job_suffix =
      job->index > 0 ? format_text(" of spawned job {}", job->index) : "";
  return format_text("rank {}{} ({})", rank, job_suffix, job->programs[appnum].command[0]);
}

void Launcher::record_failure(int status, const std::string& cause) {
  exit_status_ = status;
  exit_message_ = format_text("mpiexec: {}\n", cause);
}

Clock::time_point Launcher::get_failure_deadline() const {
  return make_deadline(options_.grace_seconds >= 0 ? options_.grace_seconds
                                                   : default_grace_seconds);
}

void Launcher::send_signal_to_descendants(int signal) const {
  const std::vector<pid_t> targets = list_descendants();
  if (targets.empty()) signal_ranks(signal);  // /proc does not list children on this kernel
  for (const pid_t pid : targets) kill(pid, signal);
}

// Only the first `cause` is reported; later failures are assumed to result from it.
void Launcher::terminate_all_jobs(int status, const std::string& cause) {
  if (kill_deadline_) {
    kill_deadline_ = std::min(*kill_deadline_, get_failure_deadline());
    return;
  }
  record_failure(status, cause);
  // Gives the other ranks time to print their own error messages.
  if (!running_slots_.empty()) usleep(100'000);
  kill_deadline_ = get_failure_deadline();
  send_signal_to_descendants(SIGTERM);
}

// Ranks that handle the signal may need minutes for a checkpoint, so there is no default deadline.
void Launcher::forward_termination_signal(int signal, bool is_from_terminal) {
  if (kill_deadline_) {
    const bool is_duplicate = signal_time_ && Clock::now() - *signal_time_ < duplicate_interval;
    if (!is_duplicate) kill_deadline_ = Clock::now();
    return;
  }
  record_failure(128 + signal, format_text("{} terminated the job", get_signal_name(signal)));
  signal_time_ = Clock::now();
  kill_deadline_ = options_.grace_seconds >= 0 ? make_deadline(options_.grace_seconds)
                                               : Clock::time_point::max();
  // The ranks are in the launcher's process group, so they have received a terminal's signal.
  if (!is_from_terminal) {
    send_signal_to_descendants(signal);
    if (singleton_socket_) kill(singleton_socket_->get_peer_pid(), signal);
  }
  singleton_socket_.reset();  // the singleton handles the signal itself
}

// Ends the wait once only background processes are left, or ranks that wait for terminated ones.
void Launcher::check_termination() {
  if (kill_deadline_ != Clock::time_point::max()) return;
  int alive_count = 0;
  int blocked_count = 0;
  bool has_lost_rank = false;
  for (const RankSlot& slot : slots_) {
    const bool is_alive = slot.is_alive();
    alive_count += is_alive;
    blocked_count += is_alive && slot.is_active() && slot.get_world().is_blocked(slot.rank);
    has_lost_rank |= !is_alive && slot.is_active();
  }
  if (alive_count == 0) {
    kill_deadline_ = get_failure_deadline();
  } else if (has_lost_rank && blocked_count == alive_count) {
    kill_deadline_ = Clock::now();
  } else if (Clock::now() - *signal_time_ > announcement_delay &&
             !std::exchange(has_announced_wait_, true)) {
    std::print(stderr, "mpiexec: waiting for {} of {} ranks to exit; a second signal kills them\n",
               alive_count, slots_.size());
  }
}

// A failure terminates `job` and, if `job` is connected, every job that has any connection. The
// others are independent, in the standard's terms, and continue.
void Launcher::fail_job(Job& job, int status, const std::string& cause) {
  if (job.kill_deadline) return;
  if (kill_deadline_) return terminate_all_jobs(status, cause);
  const bool is_connected = job.is_connected();
  job.kill_deadline = get_failure_deadline();
  std::vector<Job*> failed_jobs{&job};
  bool has_surviving_job = false;
  for (Job& other : jobs_) {
    if (other.kill_deadline ||
        (other.running_count == 0 && !(other.index == 0 && singleton_socket_))) {
      continue;
    }
    if (is_connected && other.is_connected()) {
      failed_jobs.push_back(&other);
    } else {
      has_surviving_job = true;
    }
  }
  if (!has_surviving_job) return terminate_all_jobs(status, cause);
  std::print(stderr, "mpiexec: {}; the jobs that are not connected to it continue\n", cause);
  if (exit_status_ == 0) exit_status_ = status;
  for (Job* failed_job : failed_jobs) {
    failed_job->kill_deadline = get_failure_deadline();
    signal_ranks(SIGTERM, failed_job);
    if (failed_job->index == 0 && singleton_socket_) {
      kill(singleton_socket_->get_peer_pid(), SIGKILL);
    }
  }
}

// The other ranks can detect the death of a rank only if it has initialized MPI.
void Launcher::handle_rank_failure(RankSlot& slot, int status, const std::string& cause) {
  if (!options_.is_fault_tolerant || !slot.is_active()) return fail_job(*slot.job, status, cause);
  if (std::exchange(slot.is_failure_reported, true)) return;
  std::print(stderr, "mpiexec: {}; the job continues\n", cause);
  if (first_tolerated_status_ == 0) first_tolerated_status_ = status;
}

void Launcher::kill_descendants() {
  // Processes may fork in the meantime, so repeat until no child is left.
  do {
    std::vector<pid_t> targets = list_descendants();
    for (const auto& [pid, slot] : running_slots_) targets.push_back(pid);
    std::erase_if(targets, [](pid_t pid) { return kill(pid, SIGKILL) != 0; });
    if (targets.empty()) return;
    siginfo_t exit_info{};
    waitid(P_ALL, 0, &exit_info, WEXITED | WNOWAIT);
  } while (reap_children());
}

void Launcher::signal_ranks(int signal, const Job* job_filter) const {
  for (const auto& [child, slot] : running_slots_) {
    if (job_filter && slot->job != job_filter) continue;
    const bool is_in_mpi = slot->is_active() && !slot->get_world().has_exited(slot->rank);
    kill(is_in_mpi ? slot->mpi_pid : child, signal);
  }
}

void Launcher::handle_signals() {
  for (signalfd_siginfo info{}; read(signal_fd_.get(), &info, sizeof info) == sizeof info;) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD || signal == SIGPIPE) continue;
    if (signal == SIGTSTP || signal == SIGCONT) {
      // Ranks cannot ignore SIGSTOP. The launcher stops too, so that a shell resumes.
      send_signal_to_descendants(signal == SIGTSTP ? SIGSTOP : SIGCONT);
      if (signal == SIGTSTP) raise(SIGSTOP);
      continue;
    }
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      signal_ranks(signal);
      continue;
    }
    forward_termination_signal(signal, info.ssi_code == SI_KERNEL && signal != SIGHUP);
  }
}

// Returns whether any child is left.
bool Launcher::reap_children() {
  int wait_status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
    const auto slot_node = running_slots_.extract(pid);
    if (!slot_node) continue;
    RankSlot& slot = *slot_node.mapped();
    slot.child_pid = 0;
    if (WIFSIGNALED(wait_status))
      handle_signals();  // a signal to the process group is not a rank failure
    handle_child_exit(slot, wait_status);
    // After a signal, a rank may outlive its wrapper, and its table entry shows when it has exited.
    if (--slot.job->running_count == 0 && !signal_time_) slot.job->worlds.clear();
  }
  return pid == 0;
}

void Launcher::handle_child_exit(RankSlot& slot, int wait_status) {
  if (kill_deadline_ || slot.job->kill_deadline) return;
  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    handle_rank_failure(
        slot, 128 + signal,
        format_text("{} was killed by {} ({}{})", slot.describe(), get_signal_name(signal),
                    signal == SIGKILL ? "sent externally, or out of memory" : strsignal(signal),
                    WCOREDUMP(wait_status) ? ", core dumped" : ""));
    return;
  }
  const int status = slot.exit_status = WEXITSTATUS(wait_status);
  if (slot.is_active()) {
    handle_rank_failure(slot, std::max(status, 1),
                        format_text("{} exited with status {} without calling MPI_Finalize",
                                    slot.describe(), status));
    return;
  }
  has_survivor_ = true;
  if (status != 0 && exit_status_ == 0) {
    record_failure(status, format_text("{} exited with status {}", slot.describe(), status));
  }
}

void Launcher::handle_singleton_exit() {
  singleton_socket_.reset();
  if (slots_[0].is_active()) {
    fail_job(jobs_[0], 1, "the parent process terminated without calling MPI_Finalize");
  }
}

// Detects the failures that no exit status shows. Each must persist for three checks, so that other
// ranks can finish a usage message, and a wrapper can print its diagnostics.
void Launcher::check_ranks() {
  for (const Job& job : jobs_) {
    if (job.running_count > 0 && job.kill_deadline && Clock::now() >= *job.kill_deadline) {
      signal_ranks(SIGKILL, &job);
    }
  }
  if (kill_deadline_) return check_termination();
  std::map<const Job*, std::size_t> worlds_in_use;
  for (const auto& [child, slot] : running_slots_) {
    if (slot->is_active()) {
      worlds_in_use[slot->job] = std::max(worlds_in_use[slot->job], slot->join_count);
    }
  }
  for (RankSlot& slot : slots_) {
    const char* failure = nullptr;
    if (slot.child_pid != 0) {
      if (slot.is_active() && slot.get_world().has_exited(slot.rank)) {
        failure = "terminated without calling MPI_Finalize";
      }
    } else if (slot.join_count == 0 && slot.job->index > 0) {
      failure = "exited without calling MPI_Init, and its parents wait for it";
    } else if (slot.join_count < worlds_in_use[slot.job]) {
      failure = "exited without calling MPI_Init, and the other ranks wait for it";
    } else if (slot.join_count == 0 && slot.exit_status != 0 && !running_slots_.empty()) {
      failure = "failed";
    }
    slot.failed_check_count = failure ? slot.failed_check_count + 1 : 0;
    if (slot.failed_check_count < 3) continue;
    const std::string status =
        slot.child_pid == 0 ? format_text(" (status {})", slot.exit_status) : "";
    handle_rank_failure(slot, std::max(slot.exit_status, 1),
                        format_text("{} {}{}", slot.describe(), failure, status));
  }
}

}  // namespace dunlin::mpiexec
