// The tuned constants of the shared segment, its heaps and single copies.
#pragma once

#include "base/types.hpp"

namespace dunlin::shm {

// Each rank has one receive FIFO per VCI. A power of two, well above `max_packet_bytes`.
constexpr Bytes fifo_capacity = 128_KiB;
// The memory of one FIFO: its capacity, control lines and overflow lines, in 4 KiB pages.
constexpr Bytes fifo_memory_bytes = fifo_capacity + 68_KiB;

// Arena sizes are multiples of these. Each local peer maps a rank's first arena.
constexpr Bytes arena_granularity = 16_MiB;
constexpr Bytes limited_arena_granularity = 2_MiB;  // under ulimit -v
// Freed pages stay resident up to this total, so that an allocate/free loop causes no page faults.
constexpr Bytes max_retained_bytes = 64_MiB;
// From this size on, an allocation is zeroed by discarding its pages instead of writing them.
constexpr Bytes min_discard_zeroing_bytes = 64_KiB;

// The staging buffer of a single-copy read into a noncontiguous buffer.
constexpr Bytes remote_read_chunk_bytes = 128_KiB;

}  // namespace dunlin::shm
