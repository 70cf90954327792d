// The state that all sessions of a process share. It does not depend on communicators.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/types.hpp"
#include "boot/job.hpp"
#include "engine/async/async_progress.hpp"
#include "engine/failure_state.hpp"
#include "engine/process_table.hpp"
#include "engine/progress/progress_service.hpp"
#include "engine/vci.hpp"
#include "transport/network.hpp"
#include "transport/shm/segment/heap.hpp"
#include "transport/shm/segment/user_heap.hpp"

namespace dunlin {

// One rank's engine. A process has one (`get_runtime`), and a test may create one for each rank.
class Runtime final : transport::NetworkClient {
 public:
  // `placement` must outlive it.
  explicit Runtime(const boot::Placement& placement,
                   FailureState::Policy failure_policy = FailureState::abort_job);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  const boot::Placement& get_placement() const { return placement_; }
  Proc get_self() const { return self_; }
  // Whether the host has more ranks than CPUs.
  bool is_oversubscribed() const { return is_oversubscribed_; }
  // The highest level of any `start_runtime` so far.
  ThreadLevel get_thread_level() const { return thread_level_.load(std::memory_order_relaxed); }
  void raise_thread_level(ThreadLevel level);

  ProcessTable& get_process_table() { return process_table_; }
  FailureState& get_failure_state() { return failure_state_; }
  ProgressService& get_progress_service() { return progress_service_; }
  AsyncProgress& get_async_progress() { return async_progress_; }

  // Shared memory.

  shm::Heap& get_heap() { return heap_; }  // for the library's own use
  shm::UserHeap& get_user_heap() { return user_heap_; }
  shm::LocalPeer& get_local_self() { return local_self_; }
  // Of all VCIs together.
  std::atomic<std::uint32_t>& get_outgoing_ring_count() { return outgoing_ring_count_; }
  // Wakes this process's waiting threads, after a change that no packet announces.
  void wake_waiters() { local_self_.notify_waiters(); }
  // Unmaps the memory of other jobs that nothing refers to any more. Hold no VCI's lock.
  void release_terminated_jobs();

  // The network.

  transport::Network& get_network() { return *network_; }
  // Each VCI calls it once, under its lock. The lock order is: any other VCI, then VCI 0.
  std::unique_ptr<transport::NetworkEndpoint> open_network_endpoint(int vci_index);
  // Whether this process has opened a network endpoint, whose packets signal no event.
  bool uses_network() const { return uses_network_.load(std::memory_order_relaxed); }
  // Disconnects from a process of another job, so that either may terminate safely. Call it between
  // polls until it returns true.
  bool disconnect_peer(Proc proc);

  // VCIs. A message goes from a VCI to the peer's VCI of the same index.

  // Opens it on first use.
  Vci& get_vci(int index) {
    Vci* vci = find_open_vci(index);
    return vci ? *vci : open_vci(index);
  }
  Vci* find_open_vci(int index) const { return vcis_[index].load(std::memory_order_acquire); }
  void for_each_open_vci(auto visitor) const {
    for (const auto& slot : vcis_) {
      if (Vci* vci = slot.load(std::memory_order_acquire)) visitor(*vci);
    }
  }
  // Whether `predicate` holds for any open VCI. It is called for all of them.
  bool test_open_vcis(auto predicate) const {
    bool result = false;
    for_each_open_vci([&](Vci& vci) { result |= predicate(vci); });
    return result;
  }
  // Makes progress on the VCIs, other than `excluded_vci`, that no thread has polled recently.
  bool progress_other_vcis(const Vci* excluded_vci) const;
  // Whether any VCI has work that signals no event: pending packets, or senders blocked on credits.
  bool has_unfinished_work() const;

 private:
  Vci& open_vci(int index);
  Rank get_rank_in_job(Proc proc) const override { return process_table_.get_name(proc).rank; }

  const boot::Placement& placement_;
  const Proc self_;
  const bool is_oversubscribed_;
  std::atomic<ThreadLevel> thread_level_ = ThreadLevel::single;
  std::atomic<bool> uses_network_ = false;
  std::array<std::atomic<Vci*>, shm::vci_count> vcis_{};  // owned
  std::array<std::atomic<bool>, shm::vci_count> has_network_endpoint_{};
  std::mutex vcis_mutex_;
  FailureState failure_state_;

  const std::unique_ptr<transport::Network> network_;
  shm::SharedSegment segment_;
  shm::Heap heap_;
  shm::UserHeap user_heap_;
  ProcessTable process_table_;
  shm::LocalPeer& local_self_;
  std::atomic<std::uint32_t> outgoing_ring_count_ = 0;

  ProgressService progress_service_{*this};
  // On a network the progress thread accepts connections, sends pending packets, and answers pings.
  std::optional<ProgressThreadRef> network_progress_;
  AsyncProgress async_progress_{*this};
};

// Each session, and MPI_Init, starts the process's runtime and stops it. The first start joins the
// job and checks the settings, and waits for no other rank of a one-node job. Each stop makes
// progress until everything that this process sent has left it. It can start again after its last
// stop.
void start_runtime(ThreadLevel level);
void stop_runtime();

// Written by the first start. It is never destroyed, since peers keep writing to its receive FIFOs
// and rings whether or not a session is open here.
inline constinit Runtime* process_runtime = nullptr;
inline Runtime& get_runtime() { return *process_runtime; }

inline bool is_context_revoked(Context context) {
  return has_any_failure() && get_runtime().get_failure_state().is_revoked(context);
}

}  // namespace dunlin
