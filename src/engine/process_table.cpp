#include "engine/process_table.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "boot/job.hpp"
#include "engine/segment_directory.hpp"
#include "os/fd.hpp"
#include "transport/network.hpp"

namespace dunlin {
namespace {

// An address is this header followed by the network address.
struct AddressHeader {
  std::uint64_t job;
  Rank rank;
  int job_size;
  SegmentAddress segment;
};

}  // namespace

// The shared memory of another job's node on this host.
struct ForeignSegment {
  ForeignSegment(os::Fd opened_file, int rank_count)
      : file(std::move(opened_file)), segment(file.get(), rank_count) {}

  bool has_terminated() const {
    for (int local_index = 0; local_index < segment.get_rank_count(); ++local_index) {
      if (!segment.get_control_block(local_index).has_terminated()) return false;
    }
    return true;
  }

  os::Fd file;
  shm::SharedSegment segment;
  std::vector<Proc> procs;
};

struct ProcessTable::Impl {
  struct ForeignProcess {
    AddressHeader header;
    bool is_local;  // it is in its job's ForeignSegment
    std::string address;
  };

  ForeignProcess& get_foreign_process(Proc proc) {
    return foreign_processes.at(to_index(proc) - placement.size);
  }

  // Null if `process` is on another host, or its segment has been released.
  std::shared_ptr<ForeignSegment> find_segment(const ForeignProcess& process) const {
    const auto entry = foreign_segments.find(process.header.job);
    return process.is_local && entry != foreign_segments.end() ? entry->second : nullptr;
  }

  // A program may keep more terminated jobs than it can have descriptors.
  void close_terminated_segments() {
    for (auto& [job, foreign_segment] : foreign_segments) {
      if (foreign_segment->file && foreign_segment->has_terminated() &&
          foreign_segment->segment.try_map_all_arenas()) {
        foreign_segment->file = {};
      }
    }
  }

  void open_foreign_segment(std::uint64_t job, const SegmentAddress& address) {
    const auto entry = foreign_segments.find(job);
    const int node_size = entry == foreign_segments.end() ? address.node_size
                                                          : entry->second->segment.get_rank_count();
    if (address.local_index < 0 || address.local_index >= node_size) {
      fail(ErrorClass::intern, "malformed process address: its local index is {}, expected 0 to {}",
           address.local_index, node_size - 1);
    }
    if (entry != foreign_segments.end() || released_jobs.contains(job)) return;
    close_terminated_segments();
    const std::string path = format_text("/proc/{}/fd/{}", address.pid, address.segment_fd);
    os::Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file) {
      fail_with_errno(ErrorClass::other, "cannot open the shared memory of another job at " + path);
    }
    auto foreign_segment = std::make_shared<ForeignSegment>(std::move(file), node_size);
    if (foreign_segment->segment.get_control_block(address.local_index).token != address.token) {
      fail(ErrorClass::other, "process {} of another job has terminated", address.pid);
    }
    foreign_segments.emplace(job, std::move(foreign_segment));
  }

  const boot::Placement& placement;
  shm::SharedSegment& segment;
  transport::Network& network;
  std::mutex mutex{};
  SegmentDirectory segment_directory{placement, segment};
  std::map<Proc, shm::LocalPeer> local_peers{};
  std::vector<ForeignProcess> foreign_processes{};  // by Proc, after this job's
  std::map<ProcName, Proc> foreign_procs_by_name{};
  std::map<std::uint64_t, std::shared_ptr<ForeignSegment>> foreign_segments{};  // by job
  std::set<std::uint64_t> released_jobs{};
};

ProcessTable::ProcessTable(const boot::Placement& placement, shm::SharedSegment& segment,
                           transport::Network& network)
    : job_size_(placement.size), impl_(new Impl{placement, segment, network}) {}
ProcessTable::~ProcessTable() = default;

ProcName ProcessTable::get_name(Proc proc) const {
  if (is_in_own_job(proc)) return {impl_->placement.key, static_cast<Rank>(proc)};
  const std::scoped_lock lock(impl_->mutex);
  const AddressHeader& address = impl_->get_foreign_process(proc).header;
  return {address.job, address.rank};
}

bool ProcessTable::has_foreign_processes() const {
  const std::scoped_lock lock(impl_->mutex);
  return !impl_->foreign_processes.empty();
}

shm::LocalPeer* ProcessTable::find_local_peer(Proc proc) {
  const ProcName name = get_name(proc);
  const std::scoped_lock lock(impl_->mutex);
  if (is_in_own_job(proc)) {
    const std::vector<int>& local_ranks = impl_->placement.local_ranks;
    const auto position = std::ranges::lower_bound(local_ranks, name.rank);
    if (position == local_ranks.end() || *position != name.rank) return nullptr;
    return &impl_->local_peers.try_emplace(proc, impl_->segment, position - local_ranks.begin())
                .first->second;
  }
  const Impl::ForeignProcess& process = impl_->get_foreign_process(proc);
  const auto foreign_segment = impl_->find_segment(process);
  if (!foreign_segment) return nullptr;
  return &impl_->local_peers
              .try_emplace(proc, foreign_segment->segment, process.header.segment.local_index)
              .first->second;
}

std::vector<Proc> ProcessTable::list_local_processes() const {
  const std::scoped_lock lock(impl_->mutex);
  std::vector<Proc> procs;
  for (const int rank : impl_->placement.local_ranks) procs.push_back(Proc(rank));
  for (const auto& [job, foreign_segment] : impl_->foreign_segments)
    procs.append_range(foreign_segment->procs);
  return procs;
}

Error make_failure_error(const ProcessTable& processes, Proc proc) {
  return {ErrorClass::proc_failed,
          format_text("rank {} of {} job has failed", processes.get_name(proc).rank,
                      processes.is_in_own_job(proc) ? "this" : "a connected")};
}

std::shared_ptr<const ForeignSegment> ProcessTable::retain_segment(Proc proc) const {
  if (is_in_own_job(proc)) return nullptr;
  const std::scoped_lock lock(impl_->mutex);
  return impl_->find_segment(impl_->get_foreign_process(proc));
}

void ProcessTable::release_terminated_jobs(const std::function<bool(Proc)>& try_close_connections) {
  std::unique_lock lock(impl_->mutex);
  std::vector<std::pair<std::uint64_t, std::vector<Proc>>> unused_jobs;
  for (const auto& [job, foreign_segment] : impl_->foreign_segments) {
    if (foreign_segment.use_count() == 1 && foreign_segment->has_terminated()) {
      unused_jobs.emplace_back(job, foreign_segment->procs);
    }
  }
  lock.unlock();  // VCIs take it under their own locks
  for (const auto& [job, procs] : unused_jobs) {
    if (!std::ranges::all_of(procs, try_close_connections)) continue;
    const std::scoped_lock release_lock(impl_->mutex);
    for (const Proc proc : procs) impl_->local_peers.erase(proc);
    impl_->foreign_segments.erase(job);
    impl_->released_jobs.insert(job);
  }
}

bool ProcessTable::is_released(Proc proc) const {
  if (is_in_own_job(proc)) return false;
  const std::scoped_lock lock(impl_->mutex);
  const Impl::ForeignProcess& process = impl_->get_foreign_process(proc);
  return process.is_local && impl_->released_jobs.contains(process.header.job);
}

std::uint64_t ProcessTable::get_shared_memory_host_id() {
  const std::scoped_lock lock(impl_->mutex);
  return impl_->segment_directory.get_own_host_id();
}

std::string ProcessTable::get_address(Proc proc) {
  std::unique_lock lock(impl_->mutex);
  if (!is_in_own_job(proc)) return impl_->get_foreign_process(proc).address;
  const auto rank = static_cast<Rank>(proc);
  const AddressHeader address{impl_->placement.key, rank, impl_->placement.size,
                              impl_->segment_directory.get_address(rank)};
  lock.unlock();
  return std::string(reinterpret_cast<const char*>(&address), sizeof address) +
         impl_->network.get_address(proc);
}

Proc ProcessTable::add_process(std::string_view address) {
  AddressHeader header{};
  if (address.size() >= sizeof header) std::memcpy(&header, address.data(), sizeof header);
  const bool is_own_job = header.job == impl_->placement.key;
  if (header.rank < 0 || header.rank >= (is_own_job ? impl_->placement.size : header.job_size)) {
    fail(ErrorClass::intern, "malformed process address: its rank is outside its job");
  }
  Proc proc = static_cast<Proc>(header.rank);
  if (!is_own_job) {
    const std::scoped_lock lock(impl_->mutex);
    const bool is_local = header.segment.host_id != 0 &&
                          header.segment.host_id == impl_->segment_directory.get_own_host_id();
    if (is_local) impl_->open_foreign_segment(header.job, header.segment);
    const auto [entry, is_new] = impl_->foreign_procs_by_name.try_emplace(
        {header.job, header.rank}, static_cast<Proc>(job_size_ + impl_->foreign_processes.size()));
    proc = entry->second;
    if (is_new) {
      impl_->foreign_processes.push_back({header, is_local, {}});
      if (const auto foreign_segment = impl_->find_segment(impl_->foreign_processes.back())) {
        foreign_segment->procs.push_back(proc);
      }
    }
    std::string& stored_address = impl_->get_foreign_process(proc).address;
    if (address.size() > stored_address.size()) stored_address = address;
  }
  if (address.size() > sizeof header) {
    impl_->network.add_address(proc, address.substr(sizeof header));
  }
  return proc;
}

}  // namespace dunlin
