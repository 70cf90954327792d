// The message that matches a partitioned send with its receive, and fixes their protocol.
#pragma once

#include "base/error.hpp"
#include "datatype/buffer.hpp"
#include "memory/memory_handle.hpp"
#include "part/layout.hpp"

namespace dunlin::part {

struct InitMessage {
  std::uint64_t id = 0;  // unique in the sender
  PartitionLayout layout;
  SharedOffset control_block = SharedOffset::none;  // none across nodes
  // With 2, a round can complete at the sender before the receiver has fetched it. 0: not staged.
  std::uint32_t staging_area_count = 0;
  std::uint32_t stream_count = 1;
  MemoryHandle source;  // empty if the data cannot be pulled, as when it is noncontiguous

  // An empty message is sent as one placeholder byte per partition, so that each arrives
  // separately.
  std::uint64_t uses_placeholder = 0;

  Bytes get_message_bytes() const { return uses_placeholder ? 0 : layout.get_total_bytes(); }
  // Different totals are an error, but a message that fits is still delivered.
  bool can_fit(Bytes capacity) const {
    return get_message_bytes() > 0 && get_message_bytes() <= capacity;
  }
  bool is_staged_in_batches() const {
    return staging_area_count != 0 && layout.fragments_per_batch > 1;
  }
};

// Selects the layout and the protocol of a send. The caller sets `control_block`.
InitMessage make_init_message(const ConstBuffer& data, std::size_t partition_count, bool is_local);

Error make_size_mismatch_error(Bytes sent, Bytes expected);

}  // namespace dunlin::part
