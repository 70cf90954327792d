#include "transport/fabric/connection/shared_rails.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/path_decisions.hpp"

namespace dunlin::fabric {

SharedRails::SharedRails(const FabricContext& context)
    : context_(context), primary_rail_(context, context.nic_order.front(), lock_) {}

// A further NIC only adds bandwidth, and its buffers may be more than ulimit -l allows.
Rail* SharedRails::try_get_rail(int nic) {
  if (nic == context_.nic_order.front()) return &primary_rail_;
  const std::scoped_lock lock(lock_);
  const auto [entry, is_new] = secondary_rails_.try_emplace(nic);
  try {
    if (is_new) entry->second = std::make_unique<Rail>(context_.provider.nics[nic], lock_);
  } catch (const Error& error) {
    record_path_decision("a further NIC", "not used", error.message);
  }
  return entry->second.get();
}

void SharedRails::attach_vci(int vci_index) {
  if (vci_index != 0) lock_.enable();
  const std::scoped_lock lock(lock_);
  queues_[vci_index].is_attached = true;
}

bool SharedRails::forward_event(int vci_index, const RailEvent& event) {
  const std::scoped_lock lock(lock_);
  EventQueue& queue = queues_[vci_index];
  queue.events.push_back(event);
  queue.has_events.store(true, std::memory_order_relaxed);
  if (armed_relay_) std::exchange(armed_relay_, nullptr)->trigger_event();
  return !queue.is_attached && queue.events.size() == 1;
}

void SharedRails::broadcast_event(const RailEvent& event) {
  const std::scoped_lock lock(lock_);
  for (int vci_index = 0; vci_index < transport::max_vci_count; ++vci_index) {
    if (queues_[vci_index].is_attached) forward_event(vci_index, event);
  }
}

std::vector<RailEvent> SharedRails::take_events(int vci_index) {
  const std::scoped_lock lock(lock_);
  EventQueue& queue = queues_[vci_index];
  queue.has_events.store(false, std::memory_order_relaxed);
  return std::exchange(queue.events, {});
}

}  // namespace dunlin::fabric
