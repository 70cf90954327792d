#pragma once

#include <algorithm>

#include "base/range.hpp"
#include "base/types.hpp"

namespace dunlin::part {

// The division of the message into fragments, each with a ready flag. A large staged partition has
// several, so that the receiver unpacks one while the sender packs the next.
struct PartitionLayout {
  std::size_t partition_count = 0;
  Bytes partition_bytes = 0;
  std::size_t fragments_per_partition = 1;
  Bytes fragment_bytes = 0;
  // A power of two. Only the Pready that completes a batch does more than set a flag.
  std::size_t fragments_per_batch = 1;

  Bytes get_total_bytes() const { return partition_count * partition_bytes; }
  std::size_t get_fragment_count() const { return partition_count * fragments_per_partition; }

  std::size_t get_batch_count() const {
    return divide_round_up(get_fragment_count(), fragments_per_batch);
  }
  Range get_fragments(Range batches) const {
    return {batches.begin * fragments_per_batch,
            std::min(batches.end * fragments_per_batch, get_fragment_count())};
  }
  Range get_enclosing_batches(Range range) const {
    return {range.begin / fragments_per_batch, divide_round_up(range.end, fragments_per_batch)};
  }

  Range get_partition_fragments(Range partitions) const {
    return {partitions.begin * fragments_per_partition, partitions.end * fragments_per_partition};
  }
  // The batches whose last fragment is in `fragments`.
  Range get_completed_batches(Range fragments) const {
    const bool is_last = fragments.end == get_fragment_count();
    return {fragments.begin / fragments_per_batch,
            is_last ? get_batch_count() : fragments.end / fragments_per_batch};
  }

  Bytes get_offset(std::size_t fragment) const {
    if (fragments_per_partition == 1) return fragment * partition_bytes;
    return fragment / fragments_per_partition * partition_bytes +
           fragment % fragments_per_partition * fragment_bytes;
  }
  Range get_byte_range(Range range) const {
    return {get_offset(range.begin), get_offset(range.end)};
  }
  std::size_t find_fragment(Bytes offset) const {
    return offset / partition_bytes * fragments_per_partition +
           offset % partition_bytes / fragment_bytes;
  }
};

}  // namespace dunlin::part
