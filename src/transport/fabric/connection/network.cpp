// transport::Network on libfabric.

#include "transport/network.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/config.hpp"
#include "base/format.hpp"
#include "base/path_decisions.hpp"
#include "boot/job.hpp"
#include "topo/nic_plan.hpp"
#include "transport/fabric/connection/address_table.hpp"
#include "transport/fabric/endpoint.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

// Fills in the rank's NICs. Returns how many of them are local to it.
int assign_nics(FabricContext& context) {
  std::vector<topo::NicCandidate> candidates;
  std::vector<int> nic_indexes;
  for (int i = 0; i < std::ssize(context.provider.nics); ++i) {
    const Nic& nic = context.provider.nics[i];
    if (!nic.is_candidate) continue;
    candidates.push_back({nic.name, nic.pci_address});
    nic_indexes.push_back(i);
  }
  const topo::NicAssignment assignment = boot::get_job().claim_nics(candidates);
  for (const int candidate : assignment.order) context.nic_order.push_back(nic_indexes[candidate]);
  context.assigned_nic_count = std::max(assignment.assigned_count, 1);
  return assignment.local_count;
}

void record_rendezvous_path(const FabricContext& context) {
  const auto record_path = [](std::string_view method, std::string_view reason) {
    record_path_decision("large messages between nodes", method, reason);
  };
  if (!context.provider.capabilities.has_rma) {
    record_path("packets", "the provider has no RMA");
  } else if (context.provider.uses_tagged_rendezvous) {
    record_path("tagged sends", "the provider caches only its own registrations");
  } else if (context.assigned_nic_count > 1) {
    record_path("striped RMA reads",
                format_text("the rank has {} NICs", context.assigned_nic_count));
  } else if (context.provider.is_single_stream) {
    record_path("RMA writes", "over TCP they need no reply");
  } else {
    record_path("RMA reads", "they need no progress by the sender");
  }
}

class FabricNetwork final : public transport::Network {
 public:
  FabricNetwork(const boot::Placement& placement, transport::NetworkClient& client)
      : placement_(placement), address_table_(placement, client) {}

  void publish_address() override {
    address_table_.publish_address(open_provider().endpoint_address);
    const auto get_ring_neighbor = [&](int distance) {
      return Proc((placement_.rank + distance) % placement_.size);
    };
    first_endpoint_->set_ring_neighbors(get_ring_neighbor(placement_.size - 1),
                                        get_ring_neighbor(1));
  }

  std::unique_ptr<transport::NetworkEndpoint> open_endpoint(int vci_index) override {
    open_provider();
    if (vci_index == 0) return std::move(first_endpoint_);
    return std::make_unique<Endpoint>(std::shared_ptr(shared_rails_), vci_index);
  }

  transport::NicCounts get_nic_counts() const override {
    if (!is_open_.load(std::memory_order_acquire)) return {};
    return {static_cast<int>(context_->nic_order.size()), local_nic_count_};
  }
  bool uses_tcp() const override {
    return is_open_.load(std::memory_order_acquire) && context_->provider.uses_tcp;
  }
  int get_primary_nic() const override {
    return is_open_.load(std::memory_order_acquire) ? context_->nic_order.front() : 0;
  }

  std::string get_address(Proc proc) override {
    const EndpointAddress* address = address_table_.find_endpoint_address(proc);
    return address ? std::string(reinterpret_cast<const char*>(address), sizeof *address) : "";
  }
  void add_address(Proc proc, std::string_view address) override {
    address_table_.add_address(proc, parse_endpoint_address(address));
  }

 private:
  Proc get_self() const { return Proc(placement_.rank); }

  // The process's address is that of its shared primary rail, so this opens that too.
  const FabricContext& open_provider() {
    const std::scoped_lock lock(open_mutex_);
    if (context_) return *context_;
    // Split nodes on one host are a test, which must not listen on an external interface.
    const bool is_loopback_only = placement_.host_count == 1 && get_config().ranks_per_node > 0;
    auto context = std::make_unique<FabricContext>(FabricContext{
        .provider = select_provider(is_loopback_only), .address_table = address_table_});
    local_nic_count_ = assign_nics(*context);
    // Two ranks that connect to each other at once have two sockets for a while.
    context->descriptors_per_endpoint =
        tuning::descriptors_per_endpoint + (context->provider.uses_tcp ? 2 * placement_.size : 0);
    const auto shared_rails = std::make_shared<SharedRails>(*context);
    shared_rails_ = shared_rails;
    first_endpoint_ = std::make_unique<Endpoint>(shared_rails, 0);

    EndpointAddress& address = context->endpoint_address;
    address.rank = placement_.rank;
    address.job = placement_.key;
    context->provider.capabilities.provider.copy(address.provider.data(),
                                                 address.provider.size() - 1);
    gethostname(address.host.data(), address.host.size() - 1);
    address.address = shared_rails->get_primary_rail().get_address();
    address_table_.add_address(get_self(), address);
    record_rendezvous_path(*context);

    context_ = std::move(context);
    is_open_.store(true, std::memory_order_release);
    return *context_;
  }

  const boot::Placement& placement_;
  AddressTable address_table_;
  std::mutex open_mutex_;
  std::atomic<bool> is_open_ = false;  // a release store publishes the fields below
  std::unique_ptr<FabricContext> context_;
  int local_nic_count_ = 0;
  std::weak_ptr<SharedRails> shared_rails_;   // they close with the last endpoint
  std::unique_ptr<Endpoint> first_endpoint_;  // until VCI 0 takes it
};

}  // namespace
}  // namespace dunlin::fabric

namespace dunlin::transport {

std::unique_ptr<Network> create_network(const boot::Placement& placement, NetworkClient& client) {
  return std::make_unique<fabric::FabricNetwork>(placement, client);
}

}  // namespace dunlin::transport
