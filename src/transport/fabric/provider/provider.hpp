// Selection of a libfabric provider, and its NICs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/types.hpp"
#include "transport/fabric/provider/library.hpp"
#include "transport/rdma_endpoint.hpp"

namespace dunlin::fabric {

struct Nic {
  std::string name;
  std::string pci_address;  // such as 0000:10:00.0, or empty
  std::uint64_t network;    // equal for NICs on one subnet
  bool is_candidate;        // whether ranks may listen on it; other NICs only reach peers that do
  InfoPtr info;
};

struct Provider {
  transport::Capabilities capabilities;
  std::vector<Nic> nics;        // by name
  Bytes max_datagram_bytes;     // the limit of one send
  Bytes max_batch_bytes;        // packets share a datagram up to this size
  bool is_software;             // it moves data through sockets
  bool uses_tcp;                // addresses are those of listening sockets
  bool needs_connection_probe;  // see PeerPath::probe_request
  bool is_single_stream;  // writes and sends to a peer share a socket, and keep their order; it has
                          // tags
  bool uses_tagged_rendezvous;  // large messages are tagged sends, which it registers itself
};

// The fastest provider that works here, among those that FI_PROVIDER allows. `is_loopback_only`
// restricts socket providers to the loopback interface. Fails if there is none.
Provider select_provider(bool is_loopback_only);

}  // namespace dunlin::fabric
