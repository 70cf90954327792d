#pragma once

#include "coll/local_copy.hpp"
#include "datatype/op.hpp"
#include "memory/staging_buffer.hpp"

namespace dunlin::coll::p2p {

// Combines the results of two adjacent rank ranges, with the lower range as the left operand.
inline void combine_in_rank_order(const Reduction& reduction, const std::byte* local_data,
                                  const std::byte* remote_data, bool is_remote_lower,
                                  std::byte* output, Bytes size) {
  if (size == 0) return;
  reduction.combine(is_remote_lower ? remote_data : local_data,
                    is_remote_lower ? local_data : remote_data, output, size);
}

// Stores one segment of a scan's result in `output`. `inclusive_prefix` provided the output range
// of an inclusive scan, and `exclusive_prefix` is the result of an exclusive one.
inline void store_scan_segment(Rank rank, bool is_inclusive, const ConstBuffer& input,
                               const Buffer& output, Bytes offset, Bytes size,
                               const StagingBuffer& inclusive_prefix,
                               const std::byte* exclusive_prefix) {
  if (rank == 0) {
    if (is_inclusive) copy_local_range(input, output, offset, size);
  } else if (is_inclusive) {
    inclusive_prefix.write_back(output, offset, size);
  } else {
    unpack(output, offset, {exclusive_prefix, size});
  }
}

}  // namespace dunlin::coll::p2p
