#include "rma/operation.hpp"

#include <algorithm>

#include "base/checked_arithmetic.hpp"
#include "datatype/blocks.hpp"
#include "rma/completion.hpp"
#include "rma/path/select.hpp"
#include "rma/path/split.hpp"
#include "rma/sync/epoch_state.hpp"
#include "rma/window/region_lookup.hpp"

namespace dunlin::rma {
namespace {

// Converts `displacement` to an address, and returns the bounding range of the target data.
Block resolve_target_address(const Target& target, Aint displacement, RmaOperation& operation) {
  constexpr const char* description = "the target's address";
  constexpr ErrorClass error_class = ErrorClass::rma_range;
  if (displacement < 0 && !target.window.is_dynamic()) {
    fail(ErrorClass::disp, "target_disp is {}, and must not be negative", displacement);
  }
  Buffer& buffer = operation.target;
  const bool is_contiguous = buffer.is_contiguous();
  Block span = is_contiguous ? Block{buffer.type->get_true_lower_bound(), operation.size}
                             : compute_footprint(*buffer.type, buffer.count);
  const Aint distance =
      checked_multiply(displacement, target.descriptor.disp_unit, description, error_class);
  const Aint address =
      checked_add(target.descriptor.memory.address, distance, description, error_class);
  span.offset = checked_add(address, span.offset, description, error_class);
  checked_add(span.offset, span.size, description, error_class);
  if (is_contiguous) {
    buffer = make_byte_buffer(reinterpret_cast<void*>(span.offset), span.size);
  } else {
    buffer.base = reinterpret_cast<std::byte*>(address);
  }
  return span;
}

[[gnu::flatten, gnu::noinline]] void check_range_and_issue(Target& target, Aint displacement,
                                                           RmaOperation& operation) {
  const Block span = resolve_target_address(target, displacement, operation);
  const Region region = find_region(target, span.offset);
  if (region.contains(span.offset, span.size)) return select_path(target, region, operation);
  if (!target.window.is_dynamic()) throw_range_error(target, span.offset, span.size);
  check_fragment_ranges(target, operation);
  split_operation(target, operation);
}

}  // namespace

void throw_truncation(const char* from, Bytes size, const char* to, Bytes capacity) {
  fail(ErrorClass::truncate, "the {} has {} bytes, but the {} has capacity for only {}", from, size,
       to, capacity);
}

void issue_operation(WindowState& window, Rank rank, Aint displacement, RmaOperation& operation,
                     Request** request) {
  if (request) *request = &Request::get_completed();
  if (rank == proc_null) return;
  Target& target = window.get_target(rank);
  if (!target.is_accessible()) open_on_first_use(target);
  if (operation.size == 0) return;
  operation.is_write() ? StoreOrder::record_store() : StoreOrder::fence_before_read();
  if (!request) {
    operation.completion = &target.local_completion;
    return check_range_and_issue(target, displacement, operation);
  }
  auto completion = std::make_unique<RequestCompletion>(target);
  operation.completion = completion.get();
  check_range_and_issue(target, displacement, operation);
  StoreOrder::fence_after_request();
  *request = &RequestCompletion::make_request(std::move(completion));
}

void issue_put_or_get(RmaOpcode opcode, const void* base, Count count, const Datatype& type,
                      MemoryKind memory_kind, Rank rank, Aint displacement, Count target_count,
                      const Datatype& target_type, WindowState& window, Request** request) {
  const bool is_put = opcode == RmaOpcode::put;
  const Bytes origin_bytes = count * type.size();
  const Bytes target_bytes = target_count * target_type.size();
  if (rank != proc_null) {
    if (is_put && origin_bytes > target_bytes) {
      throw_truncation("origin", origin_bytes, "target", target_bytes);
    }
    if (!is_put && target_bytes > origin_bytes) {
      throw_truncation("target", target_bytes, "origin", origin_bytes);
    }
  }
  RmaOperation operation{.opcode = opcode,
                         .size = std::min(origin_bytes, target_bytes),
                         .target = {nullptr, target_count, &target_type}};
  if (is_put) {
    operation.origin = {static_cast<const std::byte*>(base), count, &type, memory_kind};
  } else {
    operation.result = {static_cast<std::byte*>(const_cast<void*>(base)), count, &type,
                        memory_kind};
  }
  issue_operation(window, rank, displacement, operation, request);
}

}  // namespace dunlin::rma
