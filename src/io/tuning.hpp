// The tuned constants of MPI-IO. "Local" means that only this host's page cache holds the file.
#pragma once

#include <cstddef>

#include "base/types.hpp"

namespace dunlin::io::tuning {

// The values that depend on the file system. A local file's buffers fit in the CPU cache; a remote
// file needs few, large requests.
struct FileSystemParams {
  Bytes staging_bytes;       // the buffer for data sieving and for packing
  Bytes buffer_bytes;        // the default of cb_buffer_size
  Bytes request_cost_bytes;  // copying this many bytes takes about as long as one request
  Bytes large_block_bytes;   // from this mean block size on, two-phase I/O is not used
};

constexpr FileSystemParams local_file_system{.staging_bytes = 256_KiB,
                                             .buffer_bytes = 512_KiB,
                                             .request_cost_bytes = 12_KiB,
                                             .large_block_bytes = 32_KiB};
constexpr FileSystemParams remote_file_system{.staging_bytes = 4_MiB,
                                              .buffer_bytes = 16_MiB,
                                              .request_cost_bytes = 384_KiB,
                                              .large_block_bytes = 1_MiB};

constexpr const FileSystemParams& get_params(bool is_local) {
  return is_local ? local_file_system : remote_file_system;
}

// Independent access.

// Copying this many bytes takes about as long as one more entry of an I/O vector, so a buffer of
// smaller blocks is packed.
constexpr Bytes iovec_cost_bytes = 1_KiB;
// The number of blocks in one call of `Storage::write_scattered`.
constexpr std::size_t scatter_batch_size = 16384;
// A write through a mapping needs at least this many blocks, at no more than this mean spacing, to
// be faster than one system call for each block.
constexpr std::size_t min_mapped_block_count = 32;
constexpr Bytes max_mapped_spacing_bytes = 4_KiB;

// Two-phase I/O.

// The default of cb_nodes is at least this count, and one aggregator for each group of ranks.
constexpr int min_aggregator_count = 8;
constexpr int ranks_per_aggregator = 16;
// A divisor of the stripe count is not worth reducing the default of cb_nodes by a larger factor.
constexpr int max_aggregator_reduction_factor = 2;
// With at most this many blocks for each rank, independent requests are few enough.
constexpr std::int64_t max_independent_block_count = 2;
// The upper limit of cb_buffer_size.
constexpr Bytes max_buffer_bytes = 1_GiB;
// Replaces `large_block_bytes` for reads of a local file, which come from the page cache.
constexpr Bytes cached_read_large_block_bytes = 4_KiB;
// From the page cache, this many ranks each read all the bytes faster than they exchange them.
constexpr int max_cached_reread_factor = 4;
// If the bounding range is this many times the accessed bytes, few blocks would merge.
constexpr int max_sparsity_factor = 16;

// A smaller nonblocking access of a local file completes before another thread could begin it.
constexpr Bytes min_background_bytes = 64_KiB;

}  // namespace dunlin::io::tuning
