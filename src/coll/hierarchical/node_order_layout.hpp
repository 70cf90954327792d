#pragma once

#include <vector>

#include "coll/collectives.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"

namespace dunlin::coll::hierarchical {

// A division of packed memory into the blocks of all ranks, in node order.
struct NodeOrderLayout {
  // Takes the sizes of `blocks`.
  NodeOrderLayout(const TeamHierarchy& hierarchy, const Blocks& blocks, std::byte* memory) {
    for (int node = 0; node < hierarchy.get_node_count(); ++node) {
      std::byte* const node_start = memory;
      for (const Rank rank : hierarchy.get_ranks_of_node(node)) {
        const Bytes size = blocks[rank].size();
        if (node == hierarchy.get_node_index()) {
          by_local_rank.push_back(make_byte_buffer(memory, size));
        }
        memory += size;
      }
      by_node.push_back(make_byte_buffer(node_start, memory - node_start));
    }
  }

  PooledVector<Buffer> by_node;
  PooledVector<Buffer> by_local_rank;  // of this node
};

// Calls `visit(block, bytes)` for each of `blocks` and its range of `memory` in that layout.
void for_each_packed_block(const TeamHierarchy& hierarchy, const Blocks& blocks, std::byte* memory,
                           auto visit) {
  for (const Rank rank : hierarchy.get_node_map().get_ranks(0, hierarchy.get_node_count())) {
    const Buffer block = blocks[rank];
    visit(block, std::span(memory, block.size()));
    memory += block.size();
  }
}

}  // namespace dunlin::coll::hierarchical
