// Operations executed by the provider's RDMA and atomics.
#pragma once

#include "rma/path/rma_operation.hpp"

namespace dunlin::rma {

enum class RdmaResult {
  issued,
  needs_split,  // retry with each contiguous fragment
  unsupported,  // the reason is recorded for the report
};

// `region` contains the whole target range. Both functions may block: do not hold the VCI lock.
RdmaResult try_rdma(Target& target, const Region& region, const RmaOperation& operation);

// Orders an accumulate on another path after the NIC atomics in flight.
void order_after_nic_atomics(Target& target);

}  // namespace dunlin::rma
