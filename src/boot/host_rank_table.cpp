#include "boot/host_rank_table.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <thread>

#include "os/shared_file.hpp"

namespace dunlin::boot {
namespace {

// The kernel releases a process's file locks however it terminates. Byte 0 guards the table, and
// each rank locks byte 1 + host_rank for as long as it lives.
flock lock_byte(int fd, int command, short type, int byte) {
  flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
  return lock;
}

}  // namespace

class HostRankTable::Lock {
 public:
  explicit Lock(const HostRankTable& table) : fd_(table.get_fd()) {
    lock_byte(fd_, F_SETLKW, F_WRLCK, 0);
  }
  Lock(const Lock&) = delete;
  ~Lock() { lock_byte(fd_, F_SETLK, F_UNLCK, 0); }

 private:
  int fd_;
};

HostRankTable::HostRankTable(os::Fd file, int rank_count) : file_(std::move(file)) {
  const Bytes size = cache_line_bytes + rank_count * sizeof(RankEntry);
  os::grow_file(get_fd(), size);
  std::byte* memory = os::map_file(get_fd(), 0, size);
  arrival_count_ = reinterpret_cast<std::atomic<std::uint32_t>*>(memory);
  entries_ = {reinterpret_cast<RankEntry*>(memory + cache_line_bytes),
              static_cast<std::size_t>(rank_count)};
}

HostRankTable::~HostRankTable() {
  munmap(arrival_count_, cache_line_bytes + entries_.size_bytes());
}

void HostRankTable::register_rank(int host_rank, const topo::CpuSet& cpus) {
  own_host_rank_ = host_rank;
  lock_byte(get_fd(), F_SETLK, F_WRLCK, 1 + host_rank);
  const topo::VisibleGpu gpu = topo::VisibleGpu::read_environment();
  const Lock lock(*this);
  RankEntry& entry = entries_[host_rank];
  // A NIC that was claimed for it in advance assumed the launcher's planned binding.
  if (entry.cpus != cpus || gpu.ordinal != topo::VisibleGpu().ordinal) entry.nic = {};
  entry.is_nic_in_use = false;
  entry.pid = getpid();
  entry.cpus = cpus;
  entry.gpu = gpu;
}

void HostRankTable::register_gpu(std::string_view pci_address) {
  const Lock lock(*this);
  RankEntry& entry = entries_[own_host_rank_];
  pci_address.copy(entry.gpu.used_pci_address.data(), entry.gpu.used_pci_address.size() - 1);
  entry.nic = {};
}

bool HostRankTable::has_terminated(int host_rank) const {
  return entries_[host_rank].pid != 0 &&
         lock_byte(get_fd(), F_GETLK, F_WRLCK, 1 + host_rank).l_type == F_UNLCK;
}

void HostRankTable::print_failure_once(
    int job_rank, std::size_t hash,
    const std::function<void(std::span<const int>)>& print_failure) {
  constexpr std::chrono::milliseconds collection_time(30);
  constexpr int max_wait_count = 100;
  hash |= 1;
  RankEntry& own_entry = entries_[own_host_rank_];
  own_entry.job_rank = job_rank;
  own_entry.failure_hash = hash;
  if (entries_.size() > 1) std::this_thread::sleep_for(collection_time);
  std::vector<int> ranks;
  const RankEntry* claimant = nullptr;
  {
    const Lock lock(*this);
    for (const RankEntry& entry : entries_) {
      if (entry.failure_hash != hash) continue;
      ranks.push_back(entry.job_rank);
      if (entry.is_failure_claimed) claimant = &entry;
    }
    own_entry.is_failure_claimed = !claimant;
  }
  if (!claimant) {
    print_failure(ranks);
    own_entry.is_failure_printed = true;
  }
  for (int count = 0; claimant && !claimant->is_failure_printed && count < max_wait_count;
       ++count) {
    std::this_thread::sleep_for(collection_time);
  }
}

void HostRankTable::wait_at_barrier() {
  const std::uint32_t target_count = ++barrier_count_ * entries_.size();
  std::uint32_t observed_count = arrival_count_->fetch_add(1, std::memory_order_acq_rel) + 1;
  if (observed_count == target_count) {
    syscall(SYS_futex, arrival_count_, FUTEX_WAKE, entries_.size());
  }
  for (; observed_count < target_count;
       observed_count = arrival_count_->load(std::memory_order_acquire)) {
    syscall(SYS_futex, arrival_count_, FUTEX_WAIT, observed_count, nullptr);
  }
}

topo::NicAssignment HostRankTable::claim_nics(const topo::Machine& machine,
                                              std::span<const topo::NicCandidate> candidates,
                                              const NicClaims* host_claims) {
  std::vector<topo::Device> nics;
  std::vector<decltype(RankEntry::nic)> names;
  for (const topo::NicCandidate& candidate : candidates) {
    nics.push_back(topo::locate_nic(machine, candidate));
    candidate.name.copy(names.emplace_back().data(), sizeof(RankEntry::nic));
  }

  std::unique_lock<const NicClaims> host_lock;
  std::vector<int> external_loads(candidates.size());
  if (host_claims) {
    host_lock = std::unique_lock(*host_claims);
    std::ranges::transform(candidates, external_loads.begin(), [&](const topo::NicCandidate& nic) {
      return host_claims->count_nic_claims(nic.name);
    });
  }
  const Lock lock(*this);
  std::vector<topo::RankLocation> locations;
  std::vector<RankEntry*> entry_by_location;
  std::size_t own_location_index = 0;
  for (int index = 0; index < std::ssize(entries_); ++index) {
    RankEntry& entry = entries_[index];
    if (index == own_host_rank_) {
      own_location_index = locations.size();
    } else if (entry.cpus.none() || has_terminated(index)) {
      continue;
    }
    entry_by_location.push_back(&entry);
    topo::RankLocation& location = locations.emplace_back(topo::RankLocation{.cpus = entry.cpus});
    if (entry.pid != 0) location.gpu = entry.gpu;
    for (int nic = 0; nic < std::ssize(names); ++nic) {
      if (names[nic] != entry.nic) continue;
      location.claimed_nic = nic;
      if (entry.is_nic_in_use && index != own_host_rank_ && external_loads[nic] > 0)
        --external_loads[nic];
    }
  }
  // Other jobs did not see the claims that were made in advance, so those are planned again.
  if (std::ranges::max(external_loads) > 0) {
    for (std::size_t location = 0; location < locations.size(); ++location) {
      if (!entry_by_location[location]->is_nic_in_use) locations[location].claimed_nic.reset();
    }
  }
  const std::vector<topo::NicAssignment> plan =
      topo::plan_nics(machine, nics, locations, external_loads);
  for (std::size_t location = 0; location < locations.size(); ++location) {
    entry_by_location[location]->nic = names[plan[location].order[0]];
  }
  entries_[own_host_rank_].is_nic_in_use = true;
  if (host_claims) host_claims->claim_nic(candidates[plan[own_location_index].order[0]].name);
  return plan[own_location_index];
}

}  // namespace dunlin::boot
