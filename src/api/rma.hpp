#pragma once

#include "api/arguments.hpp"
#include "rma/operation.hpp"
#include "rma/path/shm_atomic.hpp"
#include "rma/sync/epochs.hpp"
#include "rma/win.hpp"

namespace dunlin::api {

// MPI_NO_OP ignores the origin's three arguments.
inline ConstBuffer check_origin_operands(const BufferArgument& origin, const Op& op) {
  return &op == &Op::get_named(OpId::no_op) ? Buffer{} : origin.check();
}

// Fast paths for small operations on mapped memory. They make no call and take no lock, and return
// false for any other or invalid arguments. An object pointer is null if its handle is invalid.

// `is_same_layout` is true if the target's count and datatype equal the origin's.
inline std::span<std::byte> try_map_target(const BufferArgument& origin, bool is_same_layout,
                                           Rank rank, Aint displacement, const Win* win) {
  constexpr Bytes max_fast_path_bytes = 32;
  const Datatype* type = origin.type;
  if (!win || !is_same_layout || !origin.base || origin.in_place || !type ||
      !type->is_predefined() || static_cast<Bytes>(origin.count) > max_fast_path_bytes ||
      !type->is_contiguous(origin.count) || device::is_device_pointer(origin.base)) [[unlikely]] {
    return {};
  }
  const rma::WindowState& window = win->get_state();
  const Bytes size = origin.count * type->size();
  const rma::Target* target = window.find_target(rank);
  if (size > max_fast_path_bytes || !target || !target->is_accessible() ||
      window.is_lock_needed_for_mapping()) [[unlikely]] {
    return {};
  }
  std::byte* mapped = rma::find_cached_mapping(*target, displacement, 0, size, window.is_dynamic());
  return {mapped, mapped ? size : 0};
}

inline bool try_put_fast(const BufferArgument& origin, bool is_same_layout, Rank rank,
                         Aint displacement, const Win* win) {
  const std::span<std::byte> destination =
      try_map_target(origin, is_same_layout, rank, displacement, win);
  if (destination.empty()) return false;
  rma::put_mapped(destination.data(), origin.base, destination.size());
  return true;
}

inline bool try_get_fast(const BufferArgument& origin, bool is_same_layout, Rank rank,
                         Aint displacement, const Win* win) {
  const std::span<std::byte> source =
      try_map_target(origin, is_same_layout, rank, displacement, win);
  if (source.empty()) return false;
  rma::get_mapped(const_cast<void*>(origin.base), source.data(), source.size());
  return true;
}

// `result` is null for MPI_Accumulate.
inline bool try_atomic_fast(const void* origin, void* result, const Datatype* type, Rank rank,
                            Aint displacement, const Op* op, const Win* win) {
  if (!win || !origin || !type || !op || !op->is_predefined() || !type->is_predefined() ||
      (!result && op->get_id() == OpId::no_op) ||
      !rma::is_single_instruction(op->get_id(), *type) ||
      rma::is_lock_needed_for_atomics(win->get_state()) || device::is_device_pointer(origin) ||
      device::is_device_pointer(result)) [[unlikely]] {
    return false;
  }
  return rma::try_update_word(win->get_state(), rma::AtomicCaller::single_threaded, rank,
                              displacement, *type, result, [&](auto* address) {
                                return rma::update_with_instruction(address, origin, op->get_id(),
                                                                    *type);
                              });
}

inline bool try_flush_fast(Rank rank, const Win* win) {
  return win && rma::try_flush_fast(win->get_state(), rank);
}

}  // namespace dunlin::api
