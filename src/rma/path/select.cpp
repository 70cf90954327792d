#include "rma/path/select.hpp"

#include "rma/path/am_origin.hpp"
#include "rma/path/rdma.hpp"
#include "rma/path/shm.hpp"
#include "rma/path/split.hpp"

namespace dunlin::rma {

void select_path(Target& target, const Region& region, const RmaOperation& operation) {
  if (region.is_on_device) [[unlikely]] {
    return send_device_operation(target, operation);
  }
  if (!target.local_peer || (target.uses_nic_atomics && operation.is_atomic())) {
    const RdmaResult result = try_rdma(target, region, operation);
    if (result == RdmaResult::issued) return;
    if (result == RdmaResult::needs_split) return split_operation(target, operation);
    if (operation.is_atomic()) order_after_nic_atomics(target);
  }
  if (region.mapped) return execute_mapped(target, region, operation);
  if (target.local_peer && !operation.is_atomic() && try_single_copy(target, operation)) return;
  send_operation(target, operation);
}

}  // namespace dunlin::rma
