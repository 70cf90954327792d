// Path selection. An operation takes the first path that applies:
//
//   rdma       The target is on another node, or all ranks accumulate into it with NIC atomics.
//   shm        The target memory is mapped, or a put or get can use CMA.
//   am_origin  Active messages, which support every operation.
#pragma once

#include "rma/path/rma_operation.hpp"

namespace dunlin::rma {

// Issues `operation`, whose whole target range is in `region`. Do not hold the VCI lock.
void select_path(Target& target, const Region& region, const RmaOperation& operation);

}  // namespace dunlin::rma
