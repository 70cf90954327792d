// The most common accumulate: one mapped word of a predefined type, updated by a CPU atomic.
#pragma once

#include "rma/path/shm.hpp"
#include "rma/path/shm_accumulate.hpp"

namespace dunlin::rma {

// A window with RDMA needs it for `exclude_provider_atomics`.
inline bool is_lock_needed_for_atomics(const WindowState& window) {
  return !window.is_single_threaded || window.rdma;
}

// Returns false unless the mapped region cache covers the word. `update` returns the old value.
template <class Update>
[[gnu::always_inline]] inline bool try_update_word(WindowState& window, AtomicCaller caller,
                                                   Rank rank, Aint displacement,
                                                   const Datatype& type, void* result,
                                                   Update update) {
  const Target* target = window.find_target(rank);
  const Bytes width = type.size();
  if (!target || !target->is_accessible() || target->uses_nic_atomics || !type.is_predefined() ||
      (width != 8 && width != 4)) [[unlikely]] {
    return false;
  }
  std::byte* address = find_cached_mapping(*target, displacement, 0, width, window.is_dynamic());
  if (!address || (reinterpret_cast<Bytes>(address) & (width - 1))) [[unlikely]] {
    return false;
  }
  const auto apply = [&]<class Word>(Word* word) {
    const Word old_value = update(word);
    if (result) std::memcpy(result, &old_value, sizeof old_value);
  };
  const auto provider_lock = caller == AtomicCaller::under_lock
                                 ? exclude_provider_atomics(window)
                                 : std::unique_lock<transport::RdmaEndpoint>();
  return try_run_atomic(*target, caller, [&] {
    width == 8 ? apply(reinterpret_cast<std::uint64_t*>(address))
               : apply(reinterpret_cast<std::uint32_t*>(address));
    direct_operation_counter.add();
  });
}

}  // namespace dunlin::rma
