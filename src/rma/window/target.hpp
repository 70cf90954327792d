// The per-rank state of a window, including that of this rank.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <vector>

#include "base/intrusive_list.hpp"
#include "base/pool.hpp"
#include "datatype/buffer.hpp"
#include "rma/window/epoch_lock.hpp"
#include "rma/window/region_table.hpp"
#include "transport/rdma_endpoint.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::rma {

class WindowState;

// How accumulates update a rank's memory. The mode only advances in this order.
enum class AccumulateMode : std::uint8_t { unset, cpu_atomics, locked };

// The state of one window that a rank shares with its local peers. It is zero-initialized.
struct SharedWindowState {
  alignas(false_sharing_size) EpochLock epoch_lock;
  alignas(false_sharing_size) RegionTable regions;
  // See path/shm_accumulate.hpp. Any local rank writes the next two.
  std::atomic<AccumulateMode> accumulate_mode;
  alignas(false_sharing_size) std::atomic<Rank> accumulate_lock;  // the holder plus 1, or 0
  // Written by the owner, one for each AtomicCaller: the target rank plus 1, or 0.
  alignas(false_sharing_size) std::array<std::atomic<Rank>, 2> active_targets;
};

// A static window's memory on one rank, or a region attached to a dynamic one.
struct Region {
  Aint base = 0;  // in its owner's address space
  Bytes size = 0;
  transport::RemoteKey key;
  bool is_registered = false;   // whether `key` is valid
  std::byte* mapped = nullptr;  // the local address, or null
  bool is_on_device = false;    // only active messages reach it

  bool contains(Aint address, Bytes bytes) const {
    const Bytes offset = static_cast<Bytes>(address) - base;
    return offset < size && bytes <= size - offset;
  }
};

// What each rank sends to all others at window creation.
struct WindowDescriptor {
  MemoryHandle memory;
  Bytes size = 0;
  Aint disp_unit = 1;
  SharedOffset shared_state = SharedOffset::none;
  transport::RemoteKey key;
  bool is_registered = false;
  bool is_only_local_rank = false;  // the window has no other rank on its node
  bool supports_membarrier = false;
  bool is_out_of_memory = false;
};

// The access epoch on a target. The last three are passive-target epochs.
enum class EpochState : std::uint8_t { none, acquiring, active, no_check, shared, exclusive };

// The destination of the results of one packet.
struct PendingFetch : ListNode<PendingFetch>, Pooled {
  Buffer destination;
  Ref<const Datatype> type;
  Bytes offset;
  Bytes size;
  transport::Completion* completion;
};

// Guarded by the window's VCI lock. The atomics may also be read without it.
struct Target {
  Target(WindowState& parent_window, Rank target_rank);

  bool is_accessible() const {
    return epoch_state.load(std::memory_order_acquire) >= EpochState::active;
  }
  bool is_passive() const {
    return epoch_state.load(std::memory_order_acquire) >= EpochState::no_check;
  }

  // The mapped region that was used last. In a static window it is written once, and the release
  // store of `size` publishes it.
  struct MappedRegionCache {
    std::atomic<Bytes> size = 0;
    Aint base = 0;
    std::byte* mapped = nullptr;
    std::uint64_t version = 0;  // of the target's region table
  } mapped_cache;
  std::atomic<EpochState> epoch_state = EpochState::none;
  std::atomic<bool> has_pending_operations = false;  // operations may be in flight
  bool uses_nic_atomics = false;  // all ranks accumulate into it with NIC atomics
  const Rank rank;
  const WindowDescriptor descriptor;
  SharedWindowState* shared_state = nullptr;  // null unless it is a local peer

  WindowState& window;
  const Proc proc;
  shm::LocalPeer* const local_peer;

  // Regions.
  Region last_region;
  std::uint64_t last_region_version = 0;
  std::map<Aint, Region> cached_regions;  // of a dynamic window on another node

  // Operations in flight.
  bool is_in_pending_list = false;          // in `WindowState::pending_targets`
  transport::Completion local_completion;   // those that still use the user buffers
  transport::Completion remote_completion;  // the others that no acknowledgment covers
  std::uint64_t last_sent = 0;              // this and the next three are sequence numbers
  std::uint64_t last_ack_requested = 0;
  std::uint64_t last_acked = 0;
  std::uint64_t last_accumulate = 0;
  IntrusiveList<PendingFetch> pending_fetches;
  Bytes pending_fetch_bytes = 0;
  int bulk_transfer_count = 0;
  Ref<const Datatype> layout_sent;
  struct NicAtomicRange {
    Aint low = INT64_MAX;
    Aint high = INT64_MIN;
    bool has_read = false;
    bool has_write = false;
  } nic_atomics_in_flight;

  // A local peer whose progress thread replied counts as not polling until the deadline.
  os::Nanoseconds not_polling_deadline = 0;
  os::Nanoseconds not_polling_interval = 0;

  // State of this rank as the origin of operations on this process.
  std::vector<std::byte> layout_bytes;
  Ref<Datatype> layout_received;

  // Synchronization packets received from this rank.
  int post_count = 0;
  bool is_lock_granted = false;
  std::uint64_t revoke_count = 0;
  std::uint64_t revoke_ack_count = 0;
};

}  // namespace dunlin::rma
