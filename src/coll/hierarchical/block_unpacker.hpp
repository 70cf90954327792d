#pragma once

#include <span>

#include "coll/call.hpp"

namespace dunlin::coll::hierarchical {

// Unpacks the blocks of aggregated messages. Other ranks still depend on this one, so it reports a
// block that is too long only when the call is complete.
class BlockUnpacker {
 public:
  void unpack_block(Rank sender, std::span<const std::byte> data, const Buffer& block) {
    if (data.size() <= block.size()) return unpack(block, 0, data);
    record_truncation(sender, block);
  }
  void record_truncation(Rank sender, const Buffer& block) {
    truncated_sender_ = sender;
    expected_bytes_ = block.size();
  }
  void throw_if_truncated(const CollectiveCall& call) const {
    if (truncated_sender_ == proc_null) return;
    throw call.abort_collective(call.make_size_error(truncated_sender_, true, expected_bytes_));
  }

 private:
  Rank truncated_sender_ = proc_null;
  Bytes expected_bytes_ = 0;
};

}  // namespace dunlin::coll::hierarchical
