// Operations on a local peer's memory that do not involve it: loads and stores if the memory is
// mapped, and otherwise CMA.
#pragma once

#include "base/copy.hpp"
#include "base/counters.hpp"
#include "memory/shared_copy.hpp"
#include "rma/path/rma_operation.hpp"

namespace dunlin::rma {

extern Counter direct_operation_counter;

// Returns the local address of `size` bytes of an accessible target, or null unless its mapped
// region cache covers them. Hold the VCI lock if `is_lock_needed_for_mapping()`.
[[gnu::always_inline]] inline std::byte* find_cached_mapping(const Target& target,
                                                             Aint displacement, Aint lower_bound,
                                                             Bytes size, bool dynamic) {
  const Target::MappedRegionCache& mapped_cache = target.mapped_cache;
  const Bytes capacity = mapped_cache.size.load(std::memory_order_acquire);
  Aint distance = 0;
  if (capacity == 0 ||
      __builtin_mul_overflow(displacement, target.descriptor.disp_unit, &distance)) {
    return nullptr;
  }
  Bytes offset = static_cast<Bytes>(distance) + lower_bound;
  if (dynamic) {
    if (target.shared_state->regions.get_version() != mapped_cache.version) return nullptr;
    offset -= mapped_cache.base;
  }
  return offset < capacity && size <= capacity - offset ? mapped_cache.mapped + offset : nullptr;
}

[[gnu::always_inline]] inline void put_mapped(std::byte* to, const void* from, Bytes size) {
  copy_to_shared(to, static_cast<const std::byte*>(from), size);
  StoreOrder::record_store();
  direct_operation_counter.add();
}

[[gnu::always_inline]] inline void get_mapped(void* to, const std::byte* from, Bytes size) {
  StoreOrder::fence_before_read();
  copy_to_local(static_cast<std::byte*>(to), from, size);
  direct_operation_counter.add();
}

// An oversubscribed target may be polling, but without a CPU.
inline bool is_polling(Target& target) {
  if (get_runtime().is_oversubscribed()) return false;
  if (target.not_polling_deadline && os::get_monotonic_time() > target.not_polling_deadline) {
    target.not_polling_deadline = 0;
  }
  return target.not_polling_deadline == 0;
}

// `region` is mapped, and contains the whole target range.
void execute_mapped(Target& target, const Region& region, RmaOperation operation);
// For a put or get. Returns false if active messages are preferable, or if CMA fails.
bool try_single_copy(Target& target, const RmaOperation& operation);

}  // namespace dunlin::rma
