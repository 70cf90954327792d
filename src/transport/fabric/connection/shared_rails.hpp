// The rails that all VCIs of a process share: at most one on each NIC. Any VCI may read a
// completion that belongs to another, and then forwards it to that VCI's event queue.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "os/descriptor_relay.hpp"
#include "transport/fabric/connection/primary_rail.hpp"
#include "transport/network.hpp"

namespace dunlin::fabric {

// An entry of a rail's completion queue.
struct RailEvent {
  Rail* rail;
  WorkRequest* request;  // null for a failed inject
  Bytes size;            // of the received data
  int error;             // libfabric's, or 0
};

// Thread-safe once its lock is enabled.
class SharedRails {
 public:
  explicit SharedRails(const FabricContext& context);

  const FabricContext& get_context() const { return context_; }
  RailLock& get_lock() { return lock_; }
  // Its address is the one that the process publishes.
  PrimaryRail& get_primary_rail() { return primary_rail_; }
  // Opens it on first use. Null if that has failed.
  Rail* try_get_rail(int nic);

  // From now on the VCI takes its events.
  void attach_vci(int vci_index);
  // Returns true, once, if the VCI is not attached yet. The caller must then have it opened.
  bool forward_event(int vci_index, const RailEvent& event);
  // To each attached VCI.
  void broadcast_event(const RailEvent& event);
  bool has_events(int vci_index) const {
    return queues_[vci_index].has_events.load(std::memory_order_relaxed);
  }
  std::vector<RailEvent> take_events(int vci_index);

  // The next forwarded event triggers `relay`. The caller holds the lock.
  void arm_relay(os::DescriptorRelay& relay) { armed_relay_ = &relay; }

 private:
  struct alignas(false_sharing_size) EventQueue {
    std::atomic<bool> has_events = false;
    bool is_attached = false;
    std::vector<RailEvent> events;
  };

  const FabricContext& context_;
  RailLock lock_;
  PrimaryRail primary_rail_;
  std::map<int, std::unique_ptr<Rail>> secondary_rails_;  // by NIC index; null if it failed to open
  os::DescriptorRelay* armed_relay_ = nullptr;
  std::array<EventQueue, transport::max_vci_count> queues_;
};

}  // namespace dunlin::fabric
