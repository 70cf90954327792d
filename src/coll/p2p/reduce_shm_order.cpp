#include "coll/p2p/reduce_shm_order.hpp"

#include "coll/p2p/algorithms.hpp"
#include "coll/shm/algorithms.hpp"

namespace dunlin::coll::shm_order {
namespace {

// One rank's edges. The rank combines its local data with its children's, from left to right.
struct ReductionTree {
  int root = 0;
  int parent = proc_null;
  std::vector<int> children;
};

// Combines all ranks in ascending cyclic order, starting at `first_rank`.
ReductionTree make_flat_tree(const ShmShape& shape, int first_rank) {
  if (shape.get_local_rank() != first_rank) return {first_rank, first_rank, {}};
  ReductionTree tree{first_rank, proc_null, {}};
  for (int distance = 1; distance < shape.size(); ++distance) {
    tree.children.push_back((first_rank + distance) % shape.size());
  }
  return tree;
}

ReductionTree make_hierarchical_tree(const HierarchyLevels& levels) {
  ReductionTree tree{levels.local_rank_by_index[0], proc_null, {}};
  for (int level = 1; level <= levels.get_top_level() && tree.parent == proc_null; ++level) {
    const HierarchyLevels::Level& level_info = levels[level];
    if (level_info.domain.first != levels.get_index()) {
      tree.parent = levels.local_rank_by_index[level_info.domain.first];
      continue;
    }
    for (const HierarchyLevels::Domain& subdomain : std::span(level_info.subdomains).subspan(1)) {
      tree.children.push_back(levels.local_rank_by_index[subdomain.first]);
    }
  }
  return tree;
}

// Reduces `size` packed bytes at `offset` into the same range of `output` on rank `destination`.
Task reduce_segment(const CollectiveCall& call, ReductionTree tree, ConstBuffer input,
                    Buffer output, Bytes offset, Bytes size, const Reduction& reduction,
                    int destination) {
  StagingBuffer sum_memory;
  StagingBuffer child_memory;
  const Buffer sum = make_byte_buffer(sum_memory.reserve(size + 1), size);
  if (size > 0) pack(input, offset, {sum.data(), size});
  for (const int child : tree.children) {
    co_await call.receive(child, make_byte_buffer(child_memory.reserve(size + 1), size));
    if (size > 0) reduction.combine(sum.data(), child_memory.reserve(size), sum.data(), size);
  }
  if (tree.parent != proc_null) co_await call.send(tree.parent, sum);

  if (destination == all_ranks) {
    co_await p2p::run_bcast_knomial(call, sum, tree.root);
  } else if (destination != tree.root) {
    if (call.get_rank() == tree.root) co_await call.send(destination, sum);
    if (call.get_rank() == destination) co_await call.receive(tree.root, sum);
  }
  if (size > 0 && (destination == all_ranks || destination == call.get_rank())) {
    unpack(output, offset, {sum.data(), size});
  }
}

}  // namespace

Task run_reduce(CollectiveCall call, const ShmShape& shape, Order order, ConstBuffer input,
                Buffer output, Reduction reduction, int root) {
  const Bytes total_bytes = input.size();
  const bool is_ring = order == Order::ring;
  const Bytes segment_bytes =
      is_ring ? shared_memory::get_ring_segment_bytes(shape, total_bytes, reduction)
              : get_segment_bytes(total_bytes, tuning::segment_bytes,
                                  reduction.get_element_size(total_bytes));
  Bytes offset = 0;
  do {
    const int first_rank = is_ring ? static_cast<int>(offset / segment_bytes % shape.size()) : 0;
    ReductionTree tree =
        order != Order::tree
            ? make_flat_tree(shape, first_rank)
            : make_hierarchical_tree(shape.get_levels(!reduction.get_op().is_commutative()));
    co_await reduce_segment(call, std::move(tree), input, output, offset,
                            std::min(segment_bytes, total_bytes - offset), reduction, root);
  } while ((offset += segment_bytes) < total_bytes);
}

std::byte* combine_locally(const topo::Hierarchy& hierarchy, Order order, std::byte* inputs,
                           Bytes size, const Reduction& reduction) {
  const bool is_flat = order == Order::flat || (!reduction.get_op().is_commutative() &&
                                                !std::ranges::is_sorted(hierarchy.order));
  const topo::Hierarchy tree =
      is_flat ? topo::Hierarchy::make_flat(static_cast<int>(hierarchy.order.size())) : hierarchy;
  const auto combine_subtree = [&](this const auto& self, int rank) -> std::byte* {
    std::byte* const sum = inputs + rank * size;
    for (const int child : make_hierarchical_tree(HierarchyLevels(tree, rank)).children) {
      reduction.combine(sum, self(child), sum, size);
    }
    return sum;
  };
  return combine_subtree(tree.order[0]);
}

// The blocks are reduced in order, so an in-place result overwrites only input already sent.
Task run_reduce_scatter(CollectiveCall call, const ShmShape& shape, Order order, Blocks input,
                        Buffer output, Reduction reduction) {
  const bool is_ring = order == Order::ring;
  for (int owner = 0; owner < shape.size(); ++owner) {
    const Bytes total_bytes = input[owner].size();
    const Bytes segment_bytes = get_segment_bytes(total_bytes, tuning::segment_bytes,
                                                  reduction.get_element_size(total_bytes));
    for (Bytes offset = 0; offset < total_bytes; offset += segment_bytes) {
      co_await reduce_segment(call, make_flat_tree(shape, is_ring ? owner : 0), input[owner],
                              output, offset, std::min(segment_bytes, total_bytes - offset),
                              reduction, owner);
    }
  }
}

}  // namespace dunlin::coll::shm_order
