// Layout traversal. It splits a packed range into its largest regular parts and passes them, in
// order, to a visitor with these members:
//
//   visit_block(address, size)                       one contiguous block
//   visit_blocks(block_list, address, first, last)   the blocks [first, last) of a flat list
//   visit_repetitions(layout, address, count)        complete repetitions of a flat list
//   is_full()                                        whether to stop early
//
// Seeking to the start costs a division and a binary search at each level. Addresses are unsigned
// so that sums through MPI_BOTTOM and negative strides wrap.
#pragma once

#include <algorithm>
#include <cstdint>

#include "datatype/layout.hpp"

namespace dunlin {

using Address = std::uintptr_t;

template <class Visitor>
void traverse_layout(const Layout* layout, Address address, Bytes packed_offset, Bytes size,
                     Visitor& visitor);

template <class Visitor>
void traverse_block_list(const BlockList& block_list, Address address, Bytes packed_offset,
                         Bytes size, Visitor& visitor) {
  const auto find_node_index = [&](Bytes offset) -> std::size_t {
    if (block_list.common_size) return offset / block_list.common_size;
    const auto after = std::ranges::upper_bound(block_list.packed_offsets, offset);
    return after - block_list.packed_offsets.begin() - 1;
  };
  const Bytes end = packed_offset + size;
  for (std::size_t i = packed_offset ? find_node_index(packed_offset) : 0;
       packed_offset < end && !visitor.is_full();) {
    if (block_list.is_flat() && packed_offset == block_list.packed_offsets[i] &&
        block_list.packed_offsets[i + 1] <= end) {
      const std::size_t last = find_node_index(end);
      visitor.visit_blocks(block_list, address, i, last);
      i = last;
    } else {
      traverse_layout(block_list.get_node_layout(i), address + block_list.offsets[i],
                      packed_offset - block_list.packed_offsets[i],
                      std::min(end, block_list.packed_offsets[i + 1]) - packed_offset, visitor);
      ++i;
    }
    packed_offset = block_list.packed_offsets[i];
  }
}

template <class Visitor>
void traverse_layout(const Layout* layout, Address address, Bytes packed_offset, Bytes size,
                     Visitor& visitor) {
  if (!layout) return visitor.visit_block(address + packed_offset, size);
  const BlockList& block_list = *layout->block_list;
  const Bytes period = block_list.size();
  if (packed_offset) {
    address += packed_offset / period * layout->stride;
    if (const Bytes skipped_bytes = packed_offset % period) {
      const Bytes head = std::min(size, period - skipped_bytes);
      traverse_block_list(block_list, address, skipped_bytes, head, visitor);
      address += layout->stride;
      size -= head;
    }
  }
  const Bytes repetition_count = size / period;
  if (const Layout* row = block_list.get_node_layout(0);
      row && block_list.get_node_count() == 1 && row->block_list->is_flat()) {
    // The planes of an array, which may be too small to amortize a division each.
    const Bytes row_count = period / row->block_list->size();
    for (Bytes k = 0; k < repetition_count && !visitor.is_full(); ++k) {
      visitor.visit_repetitions(*row, address + k * layout->stride + block_list.offsets[0],
                                row_count);
    }
  } else if (!block_list.is_flat()) {
    for (Bytes k = 0; k < repetition_count && !visitor.is_full(); ++k) {
      traverse_block_list(block_list, address + k * layout->stride, 0, period, visitor);
    }
  } else if (repetition_count) {
    visitor.visit_repetitions(*layout, address, repetition_count);
  }
  if (const Bytes tail = size % period) {
    traverse_block_list(block_list, address + repetition_count * layout->stride, 0, tail, visitor);
  }
}

}  // namespace dunlin
