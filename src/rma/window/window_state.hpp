// The state of one window in this process. The VCI lock guards all mutable fields.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/progress/progress_service.hpp"
#include "engine/progress/wait.hpp"
#include "engine/runtime.hpp"
#include "engine/vci.hpp"
#include "rma/win.hpp"
#include "rma/window/attachments.hpp"
#include "rma/window/descriptor_table.hpp"
#include "rma/window/path_reason.hpp"
#include "rma/window/peer_table.hpp"
#include "rma/window/target.hpp"

namespace dunlin::rma {

// Which accumulates of one origin must take effect in order: the hint accumulate_ordering.
struct AccumulateOrdering {
  bool read_after_read = true;
  bool read_after_write = true;
  bool write_after_read = true;
  bool write_after_write = true;

  bool any() const {
    return read_after_read || read_after_write || write_after_read || write_after_write;
  }
};

struct Epochs {
  bool is_fenced = false;   // the last fence had no MPI_MODE_NOSUCCEED
  bool is_started = false;  // from MPI_Win_start to MPI_Win_complete
  bool is_posted = false;   // from MPI_Win_post to MPI_Win_wait
  std::atomic<EpochState> lock_all_state =
      EpochState::none;               // the state that MPI_Win_lock_all gives each target
  int lock_count = 0;                 // of MPI_Win_lock
  std::vector<Target*> open_targets;  // by a fence, MPI_Win_start or MPI_Win_lock_all
  int expected_completion_count = 0;
  int completion_count = 0;
};

class WindowState {
 public:
  // Collective. Sets `local_memory.base` if the window allocates its memory.
  WindowState(WinFlavor flavor, Win::Memory& local_memory, const Info* info, Comm& parent);
  ~WindowState();
  // Collective. Afterwards no rank accesses this rank's memory, and the window may be destroyed.
  void close();

  bool is_dynamic() const { return flavor == WinFlavor::dynamic; }
  // Only application threads use the mapped region caches, and only a dynamic window's change.
  bool is_lock_needed_for_mapping() const { return !is_single_threaded && is_dynamic(); }
  // Null if `rank` is not in the window or has not been used yet.
  Target* find_target(Rank rank) const { return targets_.find(rank); }
  // Throws if `rank` is not in the window.
  Target& get_target(Rank rank) {
    Target* known = find_target(rank);
    return known ? *known : add_target(rank);
  }
  // Those that have been used.
  std::vector<Target*> list_targets() const;
  // Null if `rank` is on another node.
  shm::LocalPeer* find_local_peer(Rank rank) const;
  Target& get_self() const { return *self_; }
  SharedWindowState& get_shared_state() const { return *shared_state_; }
  const WindowDescriptor& get_descriptor(Rank rank) const { return descriptors_.get(rank); }

  // For a wait that depends on `rank`, and throws if that rank has failed.
  WaitTarget make_wait_target(Rank rank) const {
    return {.peer = comm->get_members()[rank], .context = context};
  }

  // For a wait that may depend on any rank, such as for a lock or an epoch of a group.
  bool has_member_failed() const { return comm->get_team().has_failed(); }
  void throw_if_member_failed() const { comm->get_team().throw_if_failed(); }

  void apply_hints(Hints agreed);
  void run_barrier();
  void wake_local_peers() const;

  // Records a path decision for the report, once per window.
  void record_path(PathReason reason) {
    if (!(recorded_reasons_ >> static_cast<int>(reason) & 1)) record_path_once(reason);
  }
  void record_path(std::string_view chosen, const std::string& reason);

  const WinFlavor flavor;
  const int size;
  const Ref<Comm> comm;  // private to the window
  Vci& vci;
  const Context context;
  const bool is_single_threaded;      // the program makes one call at a time
  const bool forces_active_messages;  // DUNLIN_RMA=messages

  ErrorHandlerOwner owner;
  Hints hints{Hint::Target::win};
  AccumulateOrdering ordering;
  bool is_same_op = false;  // concurrent accumulates use one operation, and MPI_NO_OP counts as one
  bool is_attach_collective = false;
  std::string name;

  // Rank 0, if it has allocated the memory of all ranks. Their offsets then refer to its segment,
  // which ranks of other jobs do not have in common with it.
  shm::LocalPeer* block_owner = nullptr;

  bool uses_membarrier;                      // all local peers support it
  std::vector<Rank> local_ranks;             // ascending, including this rank
  transport::RdmaEndpoint* rdma = nullptr;   // if the window spans nodes and the provider has RMA
  std::unique_ptr<Attachments> attachments;  // of a dynamic window
  std::atomic<bool> has_direct_access;       // the program may have pointers to local peers' memory

  Epochs epochs;
  std::vector<Target*> pending_targets;
  Rank range_error_rank = proc_null;  // a target that reported a range error
  int hook_count = 0;                 // progress hooks that refer to this window
  int active_request_count = 0;
  bool has_wakeup_hook = false;                            // a RemoteWakeupHook is active
  std::set<std::pair<int, int>> reported_missing_atomics;  // pairs of operation and type

 private:
  WindowState(WinFlavor flavor, Comm& parent);

  void publish_descriptor(const Win::Memory& local_memory);
  bool is_single_allocation() const;
  WindowDescriptor make_descriptor(const Win::Memory& local_memory);
  void allocate_memory(WindowDescriptor& descriptor);
  std::optional<Rank> map_shared_memory();
  WindowDescriptor allocate_block();
  void divide_block(const WindowDescriptor& block);
  void invalidate_peer_registrations() const;
  [[gnu::cold]] Target& add_target(Rank rank);
  [[gnu::cold]] void record_path_once(PathReason reason);

  struct HeapDeleter {
    void operator()(void* memory) const;
  };
  struct UserHeapDeleter {
    void operator()(void* memory) const;
  };

  PeerTable<Target> targets_;
  Target* self_ = nullptr;
  DescriptorTable descriptors_;
  std::vector<const shm::LocalPeer*> local_peers_;
  std::unique_ptr<SharedWindowState, HeapDeleter> shared_state_;
  std::unique_ptr<std::byte, UserHeapDeleter> memory_;
  std::unique_ptr<transport::MemoryRegion> registration_;
  std::uint32_t recorded_reasons_ = 0;
  ProgressThreadRef progress_thread_{get_runtime().get_progress_service()};
};

}  // namespace dunlin::rma
