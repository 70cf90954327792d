#include "datatype/layout.hpp"

#include <algorithm>

#include "base/checked_arithmetic.hpp"
#include "base/pool.hpp"
#include "datatype/shuffle.hpp"
#include "datatype/tuning.hpp"

namespace dunlin {
namespace {

Count get_repetition_count(const LayoutNode& node) {
  return node.size / node.layout->block_list->size();
}

bool should_unroll(const LayoutNode& node) {
  const BlockList& block_list = *node.layout->block_list;
  return block_list.is_flat() && get_repetition_count(node) * block_list.get_node_count() <=
                                     datatype_tuning::max_unrolled_block_count;
}

bool is_evenly_spaced(const BlockList& block_list) {
  Aint stride = 0;
  if (__builtin_sub_overflow(block_list.offsets[1], block_list.offsets[0], &stride)) return false;
  for (std::size_t i = 1; i < block_list.get_node_count(); ++i) {
    Aint step = 0;
    if (__builtin_sub_overflow(block_list.offsets[i], block_list.offsets[i - 1], &step) ||
        step != stride || block_list.get_node_layout(i) != block_list.get_node_layout(0)) {
      return false;
    }
  }
  return true;
}

std::shared_ptr<const Layout> make_layout(BlockList&& block_list, Aint stride) {
  return make_pooled<Layout>(make_pooled<BlockList>(std::move(block_list)), stride);
}

}  // namespace

void BlockList::append(const LayoutNode& node) {
  const Bounds added = compute_bounds(node);
  is_ascending =
      is_ascending && dunlin::is_ascending(node) && (offsets.empty() || added.low >= bounds.high);
  if (offsets.empty()) {
    bounds = added;
    common_size = node.size;
  } else {
    bounds = {std::min(bounds.low, added.low), std::max(bounds.high, added.high)};
    if (node.size != common_size) common_size = 0;
  }
  if (node.layout || !is_flat()) {
    layouts.resize(offsets.size());
    layouts.push_back(node.layout);
  }
  offsets.push_back(node.offset);
  packed_offsets.push_back(checked_add(size(), node.size, "the datatype's size"));
}

Layout::Layout(std::shared_ptr<const BlockList> repeated_list, Aint repeat_stride)
    : block_list(std::move(repeated_list)),
      stride(repeat_stride),
      shuffle(plan_shuffle(*block_list, stride)) {}

Bounds repeat_bounds(Bounds bounds, Count count, Aint stride) {
  const Aint last_offset = checked_multiply(count - 1, stride, "the datatype's extent");
  Aint& extended_bound = last_offset < 0 ? bounds.low : bounds.high;
  extended_bound = checked_add(extended_bound, last_offset, "the datatype's extent");
  return bounds;
}

Bounds compute_bounds(const LayoutNode& node) {
  const Bounds inner = node.layout ? repeat_bounds(node.layout->block_list->bounds,
                                                   get_repetition_count(node), node.layout->stride)
                                   : Bounds{0, static_cast<Aint>(node.size)};
  return {checked_add(node.offset, inner.low, "a displacement"),
          checked_add(node.offset, inner.high, "a displacement")};
}

bool is_ascending(const LayoutNode& node) {
  if (!node.layout) return true;
  const BlockList& block_list = *node.layout->block_list;
  const __int128 next = __int128{block_list.bounds.low} + node.layout->stride;
  return block_list.is_ascending &&
         (get_repetition_count(node) == 1 || next >= block_list.bounds.high);
}

LayoutNode make_repeating_node(const LayoutNode& node, Aint stride) {
  if (node.size == 0 || (!node.layout && stride == static_cast<Aint>(node.size))) return node;
  BlockList block_list;
  if (node.layout) {
    const Layout& inner = *node.layout;
    const Count count = get_repetition_count(node);
    Aint period = 0;
    if (!__builtin_mul_overflow(count, inner.stride, &period) && period == stride) return node;
    if (count == 1) return {node.offset, 0, make_pooled<Layout>(inner.block_list, stride)};
    if (should_unroll(node)) {
      for (Count k = 0; k < count; ++k) {
        for (std::size_t i = 0; i < inner.block_list->get_node_count(); ++i) {
          block_list.append({k * inner.stride + inner.block_list->offsets[i],
                             inner.block_list->get_node_size(i)});
        }
      }
    }
  }
  if (block_list.get_node_count() == 0) block_list.append({0, node.size, node.layout});
  return {node.offset, 0, make_layout(std::move(block_list), stride)};
}

void LayoutBuilder::add(const LayoutNode& node) {
  if (node.size == 0) return;
  compute_bounds(node);  // the sums below cannot overflow if this does not
  if (!node.layout) {
    add_block(node.offset, node.size);
  } else if (should_unroll(node)) {
    const BlockList& block_list = *node.layout->block_list;
    for (Count k = 0, count = get_repetition_count(node); k < count; ++k) {
      for (std::size_t i = 0; i < block_list.get_node_count(); ++i) {
        add_block(node.offset + (k * node.layout->stride + block_list.offsets[i]),
                  block_list.get_node_size(i));
      }
    }
  } else {
    if (pending_node_.size) block_list_.append(pending_node_);
    pending_node_ = node;
  }
}

void LayoutBuilder::add_block(Aint offset, Bytes size) {
  if (pending_node_.size && !pending_node_.layout &&
      pending_node_.offset + static_cast<Aint>(pending_node_.size) == offset) {
    pending_node_.size = checked_add(pending_node_.size, size, "the datatype's size");
    return;
  }
  if (pending_node_.size) block_list_.append(pending_node_);
  pending_node_ = {offset, size};
}

LayoutNode LayoutBuilder::finish() {
  if (block_list_.get_node_count() == 0) return pending_node_;
  block_list_.append(pending_node_);
  const Bytes size = block_list_.size();
  if (!block_list_.common_size || !is_evenly_spaced(block_list_)) {
    return {0, size, make_layout(std::move(block_list_), 0)};
  }
  LayoutNode strided =
      make_repeating_node({block_list_.offsets[0], pending_node_.size, pending_node_.layout},
                          block_list_.offsets[1] - block_list_.offsets[0]);
  strided.size = size;
  return strided;
}

}  // namespace dunlin
