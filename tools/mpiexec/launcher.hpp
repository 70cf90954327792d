// Runs a job on this host: starts its ranks, serves their requests, and handles their failures.
#pragma once

#include <csignal>
#include <deque>
#include <map>
#include <unordered_map>

#include "base/error.hpp"
#include "mpiexec/cpu_plan.hpp"
#include "mpiexec/foreign_mpi.hpp"
#include "mpiexec/options.hpp"
#include "mpiexec/output.hpp"
#include "mpiexec/world.hpp"
#include "os/temporary_files.hpp"
#include "tool/report/profile_writer.hpp"

namespace dunlin::mpiexec {

class Launcher {
 public:
  explicit Launcher(Options options, ArgumentList cores_by_rank = {});

  // Returns the job's exit status.
  int run();

 private:
  // Ranks started together. A script may run several MPI programs in sequence: the n-th programs of
  // all ranks make up the n-th world.
  struct Job {
    int index;
    int size;
    int total_process_count;         // running at its start, including its own
    std::vector<topo::CpuSet> cpus;  // by rank
    std::string parent_port;
    std::vector<Program> programs;
    int running_count = 0;
    std::deque<World> worlds;
    std::optional<Clock::time_point> kill_deadline;  // set if only this job is terminating

    bool is_connected() const {
      return worlds.empty() ? index > 0
                            : worlds.back().is_connected(index > 0 && worlds.size() == 1);
    }
  };

  struct RankSlot {
    Job* job;
    int rank;
    int appnum;

    pid_t child_pid = 0;  // the process that mpiexec started; 0 once it has exited
    pid_t mpi_pid = 0;    // the MPI process: the child, or one that it started
    int exit_status = 0;
    std::size_t join_count = 0;
    bool is_failure_reported = false;
    int failed_check_count = 0;  // consecutive `check_ranks` calls that found a failure

    World& get_world() const { return job->worlds.at(join_count - 1); }
    bool is_active() const {
      return join_count > 0 && !job->worlds.empty() && get_world().is_active(rank);
    }
    bool is_alive() const {
      return child_pid != 0 ||
             (join_count > 0 && !job->worlds.empty() && !get_world().has_exited(rank));
    }
    std::string describe() const;
  };

  // launcher.cpp
  void adopt_singleton(const char* socket);
  void start_job(const std::vector<Program>& programs, const std::string& parent_port = "");
  int get_universe_size(const Job& job) const;
  void spawn_job(const RankSlot& parent, const os::Fields& request);
  void wait_for_events();
  void handle_request(const os::LocalSocket& client);
  void handle_join(const os::LocalSocket& client, RankSlot& slot, int ranks_per_node);

  // termination.cpp
  void handle_signals();
  void signal_ranks(int signal, const Job* job_filter = nullptr) const;
  bool reap_children();
  void handle_child_exit(RankSlot& slot, int wait_status);
  void handle_singleton_exit();
  void check_ranks();
  void record_failure(int status, const std::string& cause);
  void handle_rank_failure(RankSlot& slot, int status, const std::string& cause);
  void fail_job(Job& job, int status, const std::string& cause);
  void terminate_all_jobs(int status, const std::string& cause);
  void send_signal_to_descendants(int signal) const;
  void forward_termination_signal(int signal, bool is_from_terminal);
  void check_termination();
  Clock::time_point get_failure_deadline() const;
  void kill_descendants();

  const Options options_;
  const ArgumentList cores_by_rank_;  // from a rank file
  CpuClaims cpu_claims_;
  sigset_t original_mask_{};
  os::Fd signal_fd_;
  os::LocalListener listener_;
  os::LocalListener liveness_listener_;
  std::vector<os::LocalSocket> clients_;
  std::optional<os::LocalSocket> singleton_socket_;  // to the singleton that started mpiexec
  pid_t ancestor_pid_ = getpid();
  ForeignMpiDetector foreign_mpi_;
  os::TemporaryFiles temporary_files_;
  std::map<int, tool::ProfileWriter> profiles_;  // of the jobs that have failed, by index
  Output output_;
  int cpu_count_;

  std::deque<Job> jobs_;
  std::deque<RankSlot> slots_;
  std::unordered_map<pid_t, RankSlot*> running_slots_;

  Clock::time_point next_check_time_;
  Clock::time_point timeout_deadline_ = Clock::time_point::max();
  std::optional<Clock::time_point> kill_deadline_;  // set once termination has begun
  std::optional<Clock::time_point> signal_time_;    // set if an external signal is the cause
  bool has_announced_wait_ = false;
  int exit_status_ = 0;
  int first_tolerated_status_ = 0;  // of a fault-tolerant job
  bool has_survivor_ = false;
  std::string exit_message_;
};

// The exit status for a launch failure, by the shell's convention.
int get_exit_status(const Error& error);

inline Clock::time_point make_deadline(double seconds) {
  return Clock::now() + std::chrono::microseconds(static_cast<std::int64_t>(seconds * 1e6));
}

}  // namespace dunlin::mpiexec
