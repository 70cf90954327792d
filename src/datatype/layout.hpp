// The normal form of a type map: the offsets of its bytes, without their types.
//
// A Layout repeats a BlockList indefinitely, and a LayoutNode is a prefix of a Layout. No count is
// stored, so one Layout serves a buffer of any length, and locating an offset takes a division and
// a search at each level. Layouts are immutable and shared between types.
#pragma once

#include <memory>
#include <vector>

#include "base/pool.hpp"
#include "datatype/blocks.hpp"

namespace dunlin {

struct Layout;
struct Shuffle;

// `size` packed bytes at `offset`: complete repetitions of `layout`, or one block if it is null.
struct LayoutNode {
  Aint offset = 0;
  Bytes size = 0;
  std::shared_ptr<const Layout> layout;
};

// The interval [low, high) of offsets.
struct Bounds {
  Aint low = 0;
  Aint high = 0;
};

// A list of non-empty nodes, stored as a structure of arrays for the copy loops.
struct BlockList {
  PooledVector<Aint> offsets;
  PooledVector<Bytes> packed_offsets{0};                // the last entry is the total size
  PooledVector<std::shared_ptr<const Layout>> layouts;  // empty if every node is a contiguous block
  Bytes common_size = 0;                                // of all the nodes, or 0 if they differ
  Bounds bounds;
  bool is_ascending = true;  // byte offsets are strictly increasing

  std::size_t get_node_count() const { return offsets.size(); }
  Bytes size() const { return packed_offsets.back(); }
  Bytes get_node_size(std::size_t i) const { return packed_offsets[i + 1] - packed_offsets[i]; }
  bool is_flat() const { return layouts.empty(); }
  const Layout* get_node_layout(std::size_t i) const {
    return is_flat() ? nullptr : layouts[i].get();
  }
  void append(const LayoutNode& node);
};

struct Layout : std::enable_shared_from_this<Layout> {
  Layout(std::shared_ptr<const BlockList> repeated_list, Aint repeat_stride);

  std::shared_ptr<const BlockList> block_list;
  Aint stride;
  std::shared_ptr<const Shuffle> shuffle;  // null if unsupported or not beneficial
};

// Fails with MPI_ERR_ARG on overflow.
Bounds compute_bounds(const LayoutNode& node);
bool is_ascending(const LayoutNode& node);
// The bounds of `count` > 0 copies of `bounds`, `stride` bytes apart.
Bounds repeat_bounds(Bounds bounds, Count count, Aint stride);

// Repeats `node` indefinitely at `stride`. The caller sets the size of the result.
LayoutNode make_repeating_node(const LayoutNode& node, Aint stride);

// Concatenates nodes. It merges adjacent blocks, unrolls short repetitions, and turns evenly spaced
// blocks of equal length into a strided layout.
class LayoutBuilder {
 public:
  void add(const LayoutNode& node);
  LayoutNode finish();

 private:
  void add_block(Aint offset, Bytes size);

  BlockList block_list_;
  LayoutNode pending_node_;  // not yet in `block_list_`, since it may grow
};

}  // namespace dunlin
