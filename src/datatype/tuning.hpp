// The tuned constants of packing and reductions.
#pragma once

#include "base/types.hpp"

namespace dunlin::datatype_tuning {

// A repetition of up to this many blocks is cheaper to list than to loop over.
constexpr Bytes max_unrolled_block_count = 8;

// Small structs are packed one member at a time, in tiles of this many repetitions that must fit in
// `max_tile_bytes` of the L1 cache. A struct with more blocks than repetitions is not tiled.
constexpr Bytes tile_repetition_count = 32;
constexpr Bytes max_tile_bytes = 8_KiB;

// How far ahead a strided copy prefetches, to cover the latency of memory: in bytes, and in blocks.
constexpr Bytes strided_prefetch_bytes = 6_KiB;
constexpr Bytes min_strided_prefetch_count = 8;

// With fewer blocks in a 64-byte window, plain moves are as fast as a byte permutation.
constexpr Bytes min_shuffled_block_count = 3;
// Without this prefetch, masked accesses to uncached memory take 50% longer.
constexpr Bytes shuffle_prefetch_bytes = 2_KiB;

// The stack buffer of a copy between two noncontiguous buffers.
constexpr Bytes copy_chunk_bytes = 8_KiB;
// The stack buffer of a conversion to or from external32.
constexpr Bytes external32_chunk_bytes = 4_KiB;
// How far ahead a reduction kernel prefetches its operands, one of which is often in another cache.
constexpr Bytes reduction_prefetch_bytes = 512;
// A reduction on a noncontiguous buffer packs and combines this much at a time.
constexpr Bytes reduction_chunk_bytes = 4_KiB;
// A user-defined operation on packed data gets batches of elements that span about this much.
constexpr Bytes user_op_batch_bytes = 64_KiB;

}  // namespace dunlin::datatype_tuning
