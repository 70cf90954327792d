// A table in shared memory with an entry for each of a job's ranks on this host: its CPUs, whether
// it is alive and uses MPI, and which NIC it has claimed.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <span>

#include "boot/nic_claims.hpp"
#include "os/clock.hpp"
#include "os/fd.hpp"
#include "topo/nic_plan.hpp"

namespace dunlin::boot {

class HostRankTable {
 public:
  struct RankEntry {
    // Whether MPI is in use. The rank writes it; others read it once the rank has terminated.
    std::atomic<bool> is_active;
    // How many communicators connect it to other jobs, and whether any ever did. The rank writes.
    std::atomic<int> job_connection_count;
    std::atomic<bool> was_connected;
    std::atomic<os::Nanoseconds> blocked_time;  // see Job::report_blocked

    // See `print_failure_once`. `failure_hash` publishes `job_rank`.
    int job_rank;
    std::atomic<std::size_t> failure_hash;
    std::atomic<bool> is_failure_claimed;
    std::atomic<bool> is_failure_printed;

    // The table's lock guards the other fields. A launcher may fill in `cpus` ahead of the rank.
    pid_t pid;  // 0 until the rank has joined
    topo::CpuSet cpus;
    topo::VisibleGpu gpu;
    std::array<char, 64> nic;  // the name of the one claimed for it, or empty
    bool is_nic_in_use;        // the rank itself has claimed it, so other jobs count it
  };

  // `file` is empty at first, and the same in all processes that share the table.
  HostRankTable(os::Fd file, int rank_count);
  HostRankTable(const HostRankTable&) = delete;
  ~HostRankTable();

  int get_fd() const { return file_.get(); }
  std::span<RankEntry> get_entries() const { return entries_; }

  // Assigns an entry to this process, until it terminates.
  void register_rank(int host_rank, const topo::CpuSet& cpus);
  // The GPU that this process uses. Call it before it selects its NICs.
  void register_gpu(std::string_view pci_address);
  // Whether the process at `host_rank`, which is not the caller's, has terminated.
  bool has_terminated(int host_rank) const;

  // Of the ranks that call it with the same `hash`, one calls `print_failure` with those that did
  // so at about the same time. The others wait for that, since an exit would end the job.
  void print_failure_once(int job_rank, std::size_t hash,
                          const std::function<void(std::span<const int>)>& print_failure);

  // A barrier of the host's ranks.
  void wait_at_barrier();

  // Plans and claims NICs for all entries whose CPUs are known, keeping the claims of live
  // processes. So concurrent callers agree, and a late one sees the existing claims. With
  // `host_claims`, it also balances against other jobs, and adds this process's claim there.
  topo::NicAssignment claim_nics(const topo::Machine& machine,
                                 std::span<const topo::NicCandidate> candidates,
                                 const NicClaims* host_claims);

 private:
  class Lock;

  os::Fd file_;
  std::atomic<std::uint32_t>* arrival_count_;  // every rank adds to it, and sleeps on it
  std::span<RankEntry> entries_;
  int own_host_rank_ = -1;
  std::uint32_t barrier_count_ = 0;
};

}  // namespace dunlin::boot
