#include "rma/path/split.hpp"

#include <algorithm>
#include <vector>

#include "datatype/blocks.hpp"
#include "rma/completion.hpp"
#include "rma/path/am_origin.hpp"
#include "rma/path/rdma.hpp"
#include "rma/path/select.hpp"
#include "rma/window/region_lookup.hpp"

namespace dunlin::rma {
namespace {

// Elements that span two regions are applied by the target. Later accumulates may take a faster
// path, so this one must complete first.
void accumulate_straddling(Target& target, const RmaOperation& operation) {
  {
    const std::scoped_lock lock(target.window.vci);
    target.window.record_path(PathReason::straddling);
  }
  order_after_nic_atomics(target);
  send_operation(target, operation);
  wait_for_acks(target);
}

// Calls `visit` for each fragment of the target range that lies in one region and one contiguous
// block. Fragment sizes are multiples of `element_size`; an element that spans two regions is
// passed with an empty region.
template <class Visitor>
void for_each_fragment(Target& target, const RmaOperation& operation, Bytes element_size,
                       Visitor visit) {
  Region region;
  for_each_block(*operation.target.type, 0, operation.size, [&](Block block) {
    for (Aint position = operation.get_address() + block.offset; block.size;) {
      if (!region.contains(position, 1)) region = find_region(target, position);
      if (!region.size) throw_range_error(target, position, block.size);
      const Bytes bytes_in_region =
          std::min<Bytes>(block.size, region.base + region.size - position);
      const Bytes size = std::max(bytes_in_region - bytes_in_region % element_size, element_size);
      visit(size <= bytes_in_region ? region : Region{}, position, size);
      position += size;
      block.size -= size;
    }
  });
}

// Packs the user buffers into temporary copies, and waits for local completion.
void split_packed(Target& target, const RmaOperation& operation) {
  const Bytes operand_count =
      operation.opcode == RmaOpcode::compare_and_swap ? 2 : operation.is_write();
  std::vector<std::byte> operands(operand_count * operation.size);
  std::vector<std::byte> results(operation.has_result() ? operation.size : 0);
  if (operation.is_write()) pack(operation.origin, 0, operands);
  transport::Completion completion;
  RmaOperation packed = operation;
  packed.origin = make_byte_buffer(operands.data(), operands.size());
  packed.result = make_byte_buffer(results.data(), results.size());
  packed.completion = &completion;
  split_operation(target, packed);
  wait_for_target(target, [&] { return completion.pending_count == 0; });
  check_completion(target, completion);
  if (operation.has_result()) unpack(operation.result, 0, results);
}

}  // namespace

[[gnu::noinline]] void check_fragment_ranges(Target& target, const RmaOperation& operation) {
  for_each_fragment(target, operation, 1, [](const Region&, Aint, Bytes) {});
}

[[gnu::noinline]] void split_operation(Target& target, const RmaOperation& operation) {
  if (operation.is_atomic() && !operation.element_type->is_contiguous(2)) {
    return accumulate_straddling(target, operation);
  }
  if (!operation.origin.is_contiguous() || !operation.result.is_contiguous()) {
    return split_packed(target, operation);
  }
  Bytes offset = 0;
  const Bytes element_size = operation.is_atomic() ? operation.element_type->size() : 1;
  for_each_fragment(
      target, operation, element_size, [&](const Region& region, Aint address, Bytes size) {
        RmaOperation fragment = operation;
        fragment.size = size;
        fragment.target = make_byte_buffer(reinterpret_cast<void*>(address), size);
        if (size < operation.size) {
          if (operation.is_write()) {
            fragment.origin = make_byte_buffer(operation.origin.data() + offset, size);
          }
          if (operation.has_result()) {
            fragment.result = make_byte_buffer(operation.result.data() + offset, size);
          }
        }
        region.size ? select_path(target, region, fragment)
                    : accumulate_straddling(target, fragment);
        offset += size;
      });
}

}  // namespace dunlin::rma
