#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/types.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll {

// The radix of a tree whose messages are so small that a hop costs as much as several sends.
inline int get_low_latency_radix(int size) {
  return size <= tuning::max_flat_tree_ranks ? tuning::max_flat_tree_ranks
                                             : tuning::low_latency_radix;
}

// One rank's edges in a tree.
struct Tree {
  Rank parent = proc_null;
  int child_count = 0;
  // NOLINTNEXTLINE(*-member-init): the first `child_count` are set
  std::array<Rank, 16 * (tuning::low_latency_radix - 1)> child_list;

  std::span<const Rank> get_children() const { return std::span(child_list).first(child_count); }

  // Merges aligned ranges of 1, `radix`, `radix`^2... ranks. The leader of a range is the root if
  // the range contains it, and otherwise its first rank, so every subtree is a contiguous rank
  // range for any root. The children are in merge order: each is adjacent to the ranges before it.
  // `radix` is 2 or `get_low_latency_radix(size)`.
  static Tree make_knomial(Rank rank, int size, Rank root, int radix) {
    Tree tree;
    for (Count width = 1; width < size; width *= radix) {
      const Count merged_width = width * radix;
      const Count first = rank & -merged_width;
      const Count leader = (root & -merged_width) == first ? root : first;
      if (rank != leader) {
        tree.parent = static_cast<Rank>(leader);
        break;
      }
      const Count own_first = rank & -width;
      for (Count child = own_first - width; child >= first; child -= width) tree.add_child(child);
      const Count end = std::min<Count>(first + merged_width, size);
      for (Count child = own_first + width; child < end; child += width) tree.add_child(child);
    }
    return tree;
  }

  // The end of the range that starts at `rank`, in that tree. `rank` is not the root.
  static Rank get_subtree_end(Rank rank, int size, Rank root, int radix) {
    Count width = 1;
    while (rank % (width * radix) == 0 && (root & -(width * radix)) != rank) width *= radix;
    return static_cast<Rank>(std::min<Count>(rank + width, size));
  }

  // A binary tree of all other ranks, whose top is the root's only child. The inner ranks of a tree
  // are leaves of its mirror image, and with three ranks or more the two share no directed edge.
  static Tree make_binary(Rank rank, int size, Rank root, bool is_mirrored) {
    const int sign = is_mirrored ? -1 : 1;
    const auto get_rank_at = [&](Count index) { return (size + root + sign * index) % size; };
    const Count index = (size + sign * (Count{rank} - root)) % size;
    Tree tree;
    if (index > 0) tree.parent = static_cast<Rank>(get_rank_at(index / 2));
    for (const Count child : {2 * index, 2 * index + 1}) {
      if (child > 0 && child < size) tree.add_child(get_rank_at(child));
    }
    return tree;
  }

 private:
  void add_child(Count child) { child_list[child_count++] = static_cast<Rank>(child); }
};

}  // namespace dunlin::coll
