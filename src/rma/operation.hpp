// Put, get and the accumulate operations. Contiguous data in mapped memory is handled inline;
// path/select.cpp selects a path for everything else.
//
// `target_shape` is the target's count and datatype. A request is created if `request` is not null.
#pragma once

#include "rma/path/am_origin.hpp"
#include "rma/path/shm.hpp"

namespace dunlin::rma {

// The general form of put and get. Scalar arguments keep the inline caller from building buffers.
void issue_put_or_get(RmaOpcode opcode, const void* base, Count count, const Datatype& type,
                      MemoryKind memory_kind, Rank rank, Aint displacement, Count target_count,
                      const Datatype& target_type, WindowState& window, Request** request);

// Returns the target of a put or get whose origin and target have equal, contiguous layouts.
[[gnu::always_inline]] inline Target* find_contiguous_target(const ConstBuffer& origin, Rank rank,
                                                             const Buffer& target_shape,
                                                             WindowState& window) {
  if (target_shape.type != origin.type || target_shape.count != origin.count) return nullptr;
  Target* target = window.find_target(rank);
  return target && target->is_accessible() && origin.is_contiguous() ? target : nullptr;
}

[[gnu::always_inline]] inline std::byte* find_mapped_address(const Target& target,
                                                             Aint displacement,
                                                             const ConstBuffer& origin) {
  const WindowState& window = target.window;
  const Aint lower_bound = origin.type->get_true_lower_bound();
  const Bytes size = origin.size();
  std::unique_lock lock(window.vci, std::defer_lock);
  if (window.is_lock_needed_for_mapping()) lock.lock();
  return find_cached_mapping(target, displacement, lower_bound, size, window.is_dynamic());
}

[[gnu::always_inline]] inline void put(const ConstBuffer& origin, Rank rank, Aint displacement,
                                       const Buffer& target_shape, WindowState& window,
                                       Request** request = nullptr) {
  if (Target* target = find_contiguous_target(origin, rank, target_shape, window)) [[likely]] {
    if (std::byte* to = find_mapped_address(*target, displacement, origin)) [[likely]] {
      put_mapped(to, origin.data(), origin.size());
      return complete_inline(request);
    }
    if (!request && origin.data() == origin.base &&
        try_send_contiguous<RmaOpcode::put>(*target, displacement,
                                            {origin.base, nullptr, origin.size()})) {
      return;
    }
  }
  issue_put_or_get(RmaOpcode::put, origin.base, origin.count, *origin.type, origin.memory_kind,
                   rank, displacement, target_shape.count, *target_shape.type, window, request);
}

[[gnu::always_inline]] inline void get(const Buffer& origin, Rank rank, Aint displacement,
                                       const Buffer& target_shape, WindowState& window,
                                       Request** request = nullptr) {
  if (Target* target = find_contiguous_target(origin, rank, target_shape, window)) [[likely]] {
    if (const std::byte* from = find_mapped_address(*target, displacement, origin)) [[likely]] {
      get_mapped(origin.data(), from, origin.size());
      return complete_inline(request);
    }
    if (!request && origin.data() == origin.base &&
        try_send_contiguous<RmaOpcode::get>(*target, displacement,
                                            {nullptr, origin.base, origin.size()})) {
      return;
    }
  }
  issue_put_or_get(RmaOpcode::get, origin.base, origin.count, *origin.type, origin.memory_kind,
                   rank, displacement, target_shape.count, *target_shape.type, window, request);
}

void accumulate(const ConstBuffer& origin, Rank rank, Aint displacement, const Buffer& target_shape,
                const Op& op, WindowState& window, Request** request = nullptr);

// With MPI_NO_OP, pass an empty `origin`.
void get_accumulate(const ConstBuffer& origin, const Buffer& result, Rank rank, Aint displacement,
                    const Buffer& target_shape, const Op& op, WindowState& window,
                    Request** request = nullptr);

void fetch_and_op(const void* origin, void* result, const Datatype& type, Rank rank,
                  Aint displacement, const Op& op, WindowState& window);

void compare_and_swap(const void* origin, const void* compare, void* result, const Datatype& type,
                      Rank rank, Aint displacement, WindowState& window);

}  // namespace dunlin::rma
