// The tuned constants of device buffers.
#pragma once

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::device::tuning {

// An allocation by the driver takes about a millisecond, so smaller buffers share one of this size.
constexpr Bytes slab_bytes = 2_MiB;
constexpr Bytes min_buffer_bytes = 256;
// A larger user buffer is copied in chunks, instead of being staged whole.
constexpr Bytes max_staging_bytes = 256_MiB;
// The free buffers that a pool keeps.
constexpr Bytes max_cached_bytes = 512_MiB;
// While a pool has this much in use, a queued send is not staged ahead of its turn.
constexpr Bytes max_prestaged_bytes = 64_MiB;

// The chunks of a pipeline through pinned memory, and how many are copied at a time.
constexpr Bytes pipeline_chunk_bytes = 512_KiB;
constexpr Bytes max_pipeline_chunk_count = 4;
// The chunks of a blocking copy to or from pageable memory.
constexpr Bytes blocking_chunk_bytes = 2_MiB;

// A mapping keeps a peer's allocation from being freed, so an unused one is closed after one to two
// of these intervals. Opening it again takes about a millisecond.
constexpr os::Nanoseconds import_expiry_interval = 500 * os::millisecond;
constexpr Bytes max_cached_export_count = 1024;

constexpr Bytes max_block_count = 1 << 16;  // of a launch; its threads loop over larger data

}  // namespace dunlin::device::tuning
