// The network of one process: its provider, its NICs, and the addresses of its peers.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/types.hpp"
#include "transport/network_endpoint.hpp"

namespace dunlin::boot {
struct Placement;
}

namespace dunlin::transport {

constexpr int max_vci_count = 8;

// What a Network needs from the engine.
class NetworkClient {
 public:
  // For error messages.
  virtual Rank get_rank_in_job(Proc proc) const = 0;

 protected:
  ~NetworkClient() = default;
};

struct NicCounts {
  int available = 0;
  int local = 0;
};

// Thread-safe. The first `publish_address` or `open_endpoint` loads the provider.
class Network {
 public:
  virtual ~Network() = default;

  // Collective over a job that spans nodes. Call it once, before `open_endpoint`.
  virtual void publish_address() = 0;
  // Call it once for each VCI, under the lock of VCI 0. Endpoints other than the first cost little
  // until threads use them concurrently.
  virtual std::unique_ptr<NetworkEndpoint> open_endpoint(int vci_index) = 0;
  // Zeros until the provider is loaded.
  virtual NicCounts get_nic_counts() const = 0;
  // Equal for the ranks of a host that share their primary NIC.
  virtual int get_primary_nic() const = 0;
  // False until the provider is loaded. All ranks of a job have the same provider.
  virtual bool uses_tcp() const = 0;

  // For connecting to other jobs. The address is empty if the process has no endpoint.
  virtual std::string get_address(Proc proc) = 0;
  virtual void add_address(Proc proc, std::string_view address) = 0;
};

// Both arguments must outlive the Network, and it must outlive its endpoints.
std::unique_ptr<Network> create_network(const boot::Placement& placement, NetworkClient& client);

}  // namespace dunlin::transport
