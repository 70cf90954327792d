// This process's identity, and its launcher's services. A process joins its job once, and stays in
// it until it exits.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/clock.hpp"
#include "os/temporary_files.hpp"

namespace dunlin::topo {
struct NicCandidate;
struct NicAssignment;
}  // namespace dunlin::topo

namespace dunlin::boot {

class HostRankTable;
class NameService;
class NicClaims;

struct Placement {
  int rank = 0;
  int size = 1;
  int appnum = 0;
  int universe_size = 1;
  std::uint64_t key = 0;  // random, and the same on every rank of the job

  // A node is a set of ranks that share memory: a host, or a part of one (DUNLIN_RANKS_PER_NODE).
  int host_count = 1;
  int node_count = 1;
  std::vector<int> node_by_rank;  // by rank
  std::vector<int> local_ranks;   // the ranks of this node, ascending
  int local_index = 0;            // this rank's index in `local_ranks`
  int node_memory = -1;           // a close-on-exec memfd that the node's ranks share; starts empty
  bool is_oversubscribed = false;  // the host has more ranks than CPUs; the same on all of them

  // This rank's affinity when it joined; with a synthetic topology, its planned binding.
  cpu_set_t cpus{};

  bool has_process_manager = false;  // PMI or PMIx, which may start processes on other hosts
  int launcher_thread_count = 0;     // that the launcher's client library runs in this process
  std::string parent_port;           // the port that a spawned job connects to; else empty
};

// A program to spawn.
struct Command {
  std::vector<std::string>
      arguments;  // the first is a full path, or a name for the launcher to find
  int rank_count = 0;
  std::string directory;
  std::string host;
  std::vector<std::string> variables;  // NAME=VALUE
};

// Whether the MPI call that this thread is in has caused an abort.
enum class AbortCause : std::uint8_t { current_call, other };

// Runs once the message of an abort is printed.
inline constinit std::atomic<void (*)(AbortCause cause)> abort_observer = nullptr;

class Job {
 public:
  Job();
  virtual ~Job();

  const Placement& get_placement() const { return placement_; }

  // A key-value store of binary values. A value is visible after a `fence` of the whole job.
  virtual void put_value(std::string_view key, std::string_view value) = 0;
  virtual void fence() = 0;
  virtual std::string get_value(int rank, std::string_view key) = 0;

  // Records whether MPI is in use in this process: if so, an exit aborts the job.
  void set_active(bool is_in_use);

  // Records that at `now` the only thread of the program has long been waiting for another rank.
  void report_blocked(os::Nanoseconds now);
  // Makes this rank prefer the NICs that are nearest to that GPU.
  void register_gpu(std::string_view pci_address);

  // The nearest CPUs that the launcher may use and that no rank of this host is bound to, if any.
  cpu_set_t find_spare_cpus() const;

  // Count this process's connections to other jobs. A job with none fails without aborting others.
  void add_job_connection();
  void remove_job_connection();

  // This rank's NICs among `candidates`, which is not empty; see topo/nic_plan.hpp. It waits for no
  // other rank. One thread at a time may call it.
  topo::NicAssignment claim_nics(std::span<const topo::NicCandidate> candidates);

  // Starts a new job, whose ranks find `port` in their placement. Any thread may call these.
  virtual void spawn_job(std::span<const Command> commands, const std::string& port) = 0;
  virtual NameService& get_name_service();

  // The file at `path` is removed if this process aborts or, under mpiexec, however the job
  // ends. Any thread may call it.
  void remove_on_failure(const std::string& path);

  HostRankTable& get_host_rank_table() const { return *table_; }
  // Returns false unless mpiexec has started the job, and has received `request`.
  virtual bool try_send_to_mpiexec(const std::vector<std::string>& /*request*/) { return false; }

  // Flushes the program's output, prints `message` and terminates every rank with `status`.
  [[noreturn]] void abort(int status, std::string_view message,
                          AbortCause cause = AbortCause::other);

  // The same for only this rank, in a fault-tolerant job.
  [[noreturn]] void exit_alone(int status, std::string_view message);

 protected:
  virtual void terminate_job(int status) = 0;
  virtual void report_temporary_file(const std::string& /*path*/) {}

  // Registers this process in the HostRankTable, and fills in `placement_.cpus`.
  void register_host_rank(int table_file, int host_rank, int rank_count);
  bool is_active() const;

  Placement placement_;
  std::unique_ptr<HostRankTable> table_;
  int host_rank_ = 0;

 private:
  std::unique_ptr<NicClaims> nic_claims_;
  std::mutex temporary_files_mutex_;
  os::TemporaryFiles temporary_files_;
};

// Joins the job on first use. Under mpiexec this waits for no other rank.
Job& get_job();

}  // namespace dunlin::boot
