// Argument checks and fast paths of the four atomic calls.
#include "rma/operation.hpp"

#include <algorithm>
#include <array>

#include "datatype/named_types.hpp"
#include "device/detection.hpp"
#include "rma/path/shm_atomic.hpp"

namespace dunlin::rma {
namespace {

const char* get_type_name(const Datatype& element_type) {
  return get_named_type(element_type.get_id()).name;
}

OpId check_op(const Op& op) {
  if (!op.is_predefined() || op.get_id() == OpId::equal) {
    fail(ErrorClass::op, "op must be a predefined reduction, MPI_REPLACE or MPI_NO_OP");
  }
  return op.get_id();
}

// Returns the element type. MPI_REPLACE and MPI_NO_OP also accept mixed types, treated as bytes.
const Datatype& check_element_type(const Buffer& target_shape, const Op& op) {
  const Datatype& type = *target_shape.type;
  const Datatype* element_type = type.get_element_type();
  if (op.get_id() == OpId::replace || op.get_id() == OpId::no_op || target_shape.size() == 0) {
    return element_type && element_type->size() ? *element_type : Datatype::get_byte_type();
  }
  if (!element_type) {
    fail(ErrorClass::type, "target_datatype must consist of one predefined type for {}",
         op.get_name());
  }
  return Reduction(op, *element_type).get_type();
}

void check_same_elements(const Datatype& type, const char* name, const RmaOperation& operation) {
  const Datatype* element_type = type.get_element_type();
  if (element_type == operation.element_type || operation.size == 0) return;
  if (operation.op == OpId::replace || operation.op == OpId::no_op) return;
  if (!element_type || element_type->size() != operation.element_type->size()) {
    fail(ErrorClass::type, "{} must consist of {}, as target_datatype does", name,
         get_type_name(*operation.element_type));
  }
}

void check_predefined(const Datatype& type) {
  if (!type.is_predefined()) fail(ErrorClass::type, "datatype must be predefined, not derived");
}

void check_address(const void* address, const char* name, Rank rank) {
  if (!address && rank != proc_null) fail(ErrorClass::arg, "{} is null", name);
}

// Applies a contiguous operation immediately, if the target's mapped region cache covers it.
bool try_accumulate_inline(WindowState& window, Rank rank, Aint displacement,
                           RmaOperation& operation) {
  Target* target = window.find_target(rank);
  if (!target || !target->mapped_cache.size.load(std::memory_order_relaxed) ||
      !target->is_accessible() || target->uses_nic_atomics || !operation.target.is_contiguous() ||
      operation.target.size() != operation.size) {
    return false;
  }
  const std::scoped_lock lock(window.vci);
  const Aint lower_bound = operation.target.type->get_true_lower_bound();
  std::byte* address =
      find_cached_mapping(*target, displacement, lower_bound, operation.size, window.is_dynamic());
  if (!address) return false;
  operation.target = make_byte_buffer(address, operation.size);
  accumulate_locally(*target, operation);
  return true;
}

template <class Update>
[[gnu::always_inline]] inline bool try_update_word(WindowState& window, Rank rank,
                                                   Aint displacement, const Datatype& type,
                                                   void* result, Update update) {
  const bool needs_lock = is_lock_needed_for_atomics(window);
  std::unique_lock lock(window.vci, std::defer_lock);
  if (needs_lock) lock.lock();
  return try_update_word(window,
                         needs_lock ? AtomicCaller::under_lock : AtomicCaller::single_threaded,
                         rank, displacement, type, result, update);
}

[[gnu::always_inline]] inline bool try_update_word(WindowState& window, Rank rank,
                                                   Aint displacement, const Datatype& type,
                                                   const void* operand, void* result, OpId op) {
  return try_update_word(window, rank, displacement, type, result,
                         [&](auto* word) { return update_word(word, operand, op, type); });
}

bool try_send_accumulate(WindowState& window, Rank rank, Aint displacement,
                         const RmaOperation& operation) {
  Target* target = window.find_target(rank);
  if (!target || !operation.is_contiguous() || operation.target.data() != operation.target.base)
    return false;
  const ContiguousOperation arguments{operation.origin.data(), operation.result.data(),
                                      operation.size, operation.op, operation.element_type};
  using enum RmaOpcode;
  if (operation.opcode == accumulate)
    return try_send_contiguous<accumulate>(*target, displacement, arguments);
  return operation.opcode == get_accumulate &&
         try_send_contiguous<get_accumulate>(*target, displacement, arguments);
}

[[gnu::noinline]] void start_accumulate(WindowState& window, Rank rank, Aint displacement,
                                        RmaOperation& operation, Request** request) {
  if (try_accumulate_inline(window, rank, displacement, operation)) return complete_inline(request);
  if (!request && try_send_accumulate(window, rank, displacement, operation)) return;
  issue_operation(window, rank, displacement, operation, request);
}

}  // namespace

[[gnu::flatten]] void accumulate(const ConstBuffer& origin, Rank rank, Aint displacement,
                                 const Buffer& target_shape, const Op& op, WindowState& window,
                                 Request** request) {
  if (check_op(op) == OpId::no_op) {
    fail(ErrorClass::op, "op is MPI_NO_OP, which is valid only in calls that fetch");
  }
  if (origin.count == 1 && target_shape.count == 1 && origin.type == target_shape.type &&
      !request && !origin.is_on_device() &&
      try_update_word(window, rank, displacement, *target_shape.type, origin.base, nullptr,
                      op.get_id())) {
    return;
  }
  RmaOperation operation{.opcode = RmaOpcode::accumulate,
                         .size = origin.size(),
                         .target = target_shape,
                         .origin = origin,
                         .op = op.get_id(),
                         .element_type = &check_element_type(target_shape, op)};
  check_same_elements(*origin.type, "origin_datatype", operation);
  if (operation.size > target_shape.size() && rank != proc_null) {
    throw_truncation("origin", operation.size, "target", target_shape.size());
  }
  if (operation.size != target_shape.size() && operation.size % operation.element_type->size()) {
    fail(ErrorClass::type, "the origin's {} bytes are not a multiple of the size of {}",
         operation.size, get_type_name(*operation.element_type));
  }
  start_accumulate(window, rank, displacement, operation, request);
}

void get_accumulate(const ConstBuffer& origin, const Buffer& result, Rank rank, Aint displacement,
                    const Buffer& target_shape, const Op& op, WindowState& window,
                    Request** request) {
  RmaOperation operation{.opcode = RmaOpcode::get_accumulate,
                         .size = target_shape.size(),
                         .target = target_shape,
                         .origin = origin,
                         .result = result,
                         .op = check_op(op),
                         .element_type = &check_element_type(target_shape, op)};
  if (origin.size() == 0) operation.op = OpId::no_op;
  check_same_elements(*origin.type, "origin_datatype", operation);
  check_same_elements(*result.type, "result_datatype", operation);
  if (rank != proc_null) {
    if (operation.size > result.size()) {
      throw_truncation("target", operation.size, "result", result.size());
    }
    if (operation.is_write() && origin.size() != operation.size) {
      fail(ErrorClass::count, "the origin has {} bytes and the target {}; they must be equal",
           origin.size(), operation.size);
    }
  }
  start_accumulate(window, rank, displacement, operation, request);
}

[[gnu::flatten]] void fetch_and_op(const void* origin, void* result, const Datatype& type,
                                   Rank rank, Aint displacement, const Op& op,
                                   WindowState& window) {
  if (check_op(op) != OpId::no_op) check_address(origin, "origin_addr", rank);
  check_address(result, "result_addr", rank);
  const MemoryKind origin_kind = device::resolve_memory_kind(origin);
  const MemoryKind result_kind = device::resolve_memory_kind(result);
  if (origin_kind == MemoryKind::host && result_kind == MemoryKind::host &&
      try_update_word(window, rank, displacement, type, origin, result, op.get_id())) {
    return;
  }
  check_predefined(type);
  RmaOperation operation{.opcode = RmaOpcode::get_accumulate,
                         .size = type.size(),
                         .target = {nullptr, 1, &type},
                         .origin = {static_cast<const std::byte*>(origin), 1, &type, origin_kind},
                         .result = {static_cast<std::byte*>(result), 1, &type, result_kind},
                         .op = op.get_id(),
                         .element_type = &check_element_type({nullptr, 1, &type}, op)};
  start_accumulate(window, rank, displacement, operation, nullptr);
}

[[gnu::flatten]] void compare_and_swap(const void* origin, const void* compare, void* result,
                                       const Datatype& type, Rank rank, Aint displacement,
                                       WindowState& window) {
  check_predefined(type);
  const TypeGroup family = get_named_type(type.get_id()).group;
  if (family != TypeGroup::integer && family != TypeGroup::logical && family != TypeGroup::byte) {
    fail(ErrorClass::type, "datatype is {}, not an integer, logical or byte type",
         get_type_name(type));
  }
  if (rank == proc_null) return;
  check_address(origin, "origin_addr", rank);
  check_address(compare, "compare_addr", rank);
  check_address(result, "result_addr", rank);
  const Bytes size = std::min(type.size(), max_swap_bytes);
  const ConstBuffer new_value = make_byte_buffer(origin, size, device::resolve_memory_kind(origin));
  const ConstBuffer expected_value =
      make_byte_buffer(compare, size, device::resolve_memory_kind(compare));
  const Buffer old_value = make_byte_buffer(result, size, device::resolve_memory_kind(result));
  if (!new_value.is_on_device() && !expected_value.is_on_device() && !old_value.is_on_device() &&
      try_update_word(window, rank, displacement, type, result,
                      [&](auto* word) { return swap_word(word, origin, compare); })) {
    return;
  }

  alignas(max_swap_bytes) std::array<std::byte, 2 * max_swap_bytes> operands;
  pack(new_value, 0, {operands.data(), size});
  pack(expected_value, 0, {operands.data() + size, size});
  RmaOperation operation{.opcode = RmaOpcode::compare_and_swap,
                         .size = size,
                         .target = {nullptr, 1, &type},
                         .origin = make_byte_buffer(operands.data(), 2 * size),
                         .result = old_value,
                         .op = OpId::replace,
                         .element_type = &type};
  start_accumulate(window, rank, displacement, operation, nullptr);
}

}  // namespace dunlin::rma
