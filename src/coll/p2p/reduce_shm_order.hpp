// Reductions over messages for a team whose shared-memory context could not be allocated. They
// combine each element in the order of a shared-memory algorithm, so that a lack of memory never
// changes a result's bits.
// Cost: up to P - 1 messages at one rank for each segment, and a broadcast for an allreduce.
#pragma once

#include "coll/call.hpp"
#include "coll/collectives.hpp"
#include "coll/shm/shm_shape.hpp"

namespace dunlin::coll::shm_order {

enum class Order { flat, ring, tree };

// The ranks of `call` are the local ranks of `shape`.
Task run_reduce(CollectiveCall call, const ShmShape& shape, Order order, ConstBuffer input,
                Buffer output, Reduction reduction, int root);
// Combines the packed inputs of all ranks, which lie `size` bytes apart in `inputs`, in place.
// Returns the result. `order` is flat or tree.
std::byte* combine_locally(const topo::Hierarchy& hierarchy, Order order, std::byte* inputs,
                           Bytes size, const Reduction& reduction);
// `order` is flat or ring.
Task run_reduce_scatter(CollectiveCall call, const ShmShape& shape, Order order, Blocks input,
                        Buffer output, Reduction reduction);

}  // namespace dunlin::coll::shm_order
