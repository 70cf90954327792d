#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/types.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin {

namespace boot {
struct Placement;
}

namespace transport {
class Network;
}

struct ForeignSegment;

// A globally unique process name.
struct ProcName {
  std::uint64_t job;  // the job's key
  Rank rank;

  auto operator<=>(const ProcName&) const = default;
};

// The processes of this job and of all connected jobs. Thread-safe. Its functions take a mutex, so
// hot paths cache the results.
class ProcessTable {
 public:
  ProcessTable(const boot::Placement& placement, shm::SharedSegment& segment,
               transport::Network& network);
  ~ProcessTable();

  bool is_in_own_job(Proc proc) const { return to_index(proc) < job_size_; }
  ProcName get_name(Proc proc) const;
  bool has_foreign_processes() const;

  // Null for a process that shares no memory with this one. For one of another job, it is valid
  // while that job's segment is retained.
  shm::LocalPeer* find_local_peer(Proc proc);
  // Those for which `find_local_peer` succeeds, including this one.
  std::vector<Proc> list_local_processes() const;
  // Keeps the shared memory of `proc`, of another job, mapped. Null if it shares none.
  std::shared_ptr<const ForeignSegment> retain_segment(Proc proc) const;
  // Unmaps each job's segment whose ranks have terminated, if it is not retained and their
  // connections can all be closed. Ranks on other hosts are unaffected.
  void release_terminated_jobs(const std::function<bool(Proc)>& try_close_connections);
  bool is_released(Proc proc) const;

  // Processes with the same nonzero value share memory; see SegmentAddress.
  std::uint64_t get_shared_memory_host_id();

  // An address lets any process, also of another job, connect to `proc`. Call it only for a process
  // that has started.
  std::string get_address(Proc proc);
  // The same process gives the same Proc each time. Fails on a malformed address.
  // A process that has opened the network since has a longer address, which replaces the old one.
  Proc add_process(std::string_view address);

 private:
  struct Impl;

  std::uint32_t job_size_;
  std::unique_ptr<Impl> impl_;
};

// The error of operations that depend on the failed `proc`.
Error make_failure_error(const ProcessTable& processes, Proc proc);

}  // namespace dunlin
