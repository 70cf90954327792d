#include "rma/path/shm.hpp"

#include "engine/runtime.hpp"
#include "memory/local_copy.hpp"
#include "rma/path/shm_accumulate.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin::rma {
namespace {

Counter single_copy_counter("rma_cross_copies", "Puts and gets done by cross-memory attach");

}  // namespace

Counter direct_operation_counter("rma_direct", "One-sided operations done by loads and stores");

[[gnu::noinline]] void execute_mapped(Target& target, const Region& region,
                                      RmaOperation operation) {
  direct_operation_counter.add();
  operation.target.base = reinterpret_cast<std::byte*>(reinterpret_cast<Aint>(region.mapped) +
                                                       (operation.get_address() - region.base));
  if (operation.opcode == RmaOpcode::put) {
    return copy_between_buffers(CopyTarget::shared, operation.origin, operation.target,
                                operation.size);
  }
  if (operation.opcode == RmaOpcode::get) {
    return copy_between_buffers(CopyTarget::local, operation.target, operation.result,
                                operation.size);
  }
  const std::scoped_lock lock(target.window.vci);
  accumulate_locally(target, operation);
}

bool try_single_copy(Target& target, const RmaOperation& operation) {
  if (target.window.forces_active_messages) return false;
  {
    const std::scoped_lock lock(target.window.vci);
    const CopyMethod method =
        CopyMethodTuner::select_rma_method(operation.is_contiguous(), is_polling(target));
    if (method != CopyMethod::single_copy) return false;
    const bool allowed = target.local_peer->is_cma_allowed();
    target.window.record_path(allowed ? PathReason::target_not_polling : PathReason::no_cma);
    if (!allowed) return false;
  }
  const MemoryHandle remote_memory{operation.get_address()};
  const bool is_copied =
      operation.is_write()
          ? target.local_peer->write_memory(remote_memory, operation.origin.data(), operation.size)
          : target.local_peer->read_memory(operation.result.data(), remote_memory, operation.size);
  if (is_copied) single_copy_counter.add();
  return is_copied;
}

}  // namespace dunlin::rma
