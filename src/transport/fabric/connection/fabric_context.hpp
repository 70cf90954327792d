#pragma once

#include <vector>

#include "transport/fabric/connection/address_table.hpp"
#include "transport/fabric/provider/provider.hpp"

namespace dunlin::fabric {

// Shared by all VCIs of a process, and constant once the first endpoint is open.
struct FabricContext {
  Provider provider;
  // The candidates, as indexes into the provider's NICs; the best for this rank first.
  std::vector<int> nic_order;
  int assigned_nic_count = 1;        // the length of the prefix of `nic_order` that this rank uses
  int descriptors_per_endpoint = 0;  // if it connects to every rank of the job
  EndpointAddress endpoint_address;
  AddressTable& address_table;
};

}  // namespace dunlin::fabric
