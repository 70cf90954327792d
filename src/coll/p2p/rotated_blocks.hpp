#pragma once

#include <vector>

#include "coll/call.hpp"
#include "coll/collectives.hpp"

namespace dunlin::coll::p2p {

// A packed block for each rank, starting with this rank's. In that order, each round of these
// algorithms transfers one contiguous range, for any number of ranks.
// Cost of each: ceil(log2 P) rounds, with P - 1 blocks in all.
class RotatedBlocks {
 public:
  // Takes the sizes of `blocks`.
  RotatedBlocks(const CollectiveCall& call, const Blocks& blocks);

  // The block of the rank `distance` after this one.
  std::span<std::byte> get_block(int distance) const {
    return {memory_.data() + ends_[distance], ends_[distance + 1] - ends_[distance]};
  }
  void pack_blocks(const Blocks& blocks) const;
  void unpack_blocks(const Blocks& blocks, int first_distance = 0) const;

  // Bruck's algorithm: from each rank's first block, fills in the others.
  Task allgather() const;
  // Its reverse: leaves in each rank's first block the reduction of that block on all ranks.
  // Requires a commutative operation.
  Task reduce_scatter(Reduction reduction) const;

 private:
  Buffer get_range(int first_distance, int block_count) const {
    return make_byte_buffer(memory_.data() + ends_[first_distance],
                            ends_[first_distance + block_count] - ends_[first_distance]);
  }

  const CollectiveCall& call_;
  std::vector<Bytes> ends_;
  PooledBuffer memory_;
};

}  // namespace dunlin::coll::p2p
