// The tuned constants of partitioned communication.
#pragma once

#include <cstdint>

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::part::tuning {

// Up to this size a message has two staging areas, or may be pushed before its receive has started.
constexpr Bytes max_small_message_bytes = 128_KiB;

// Scans of all ready flags are this far apart, plus a time per outstanding fragment. It also bounds
// how long the receiver waits for a notification before it pulls an incomplete batch.
constexpr os::Nanoseconds min_scan_interval = 10 * os::microsecond;
constexpr os::Nanoseconds scan_interval_per_fragment = 32;

// ---- Shared memory ----

// Partitions of up to half this size are staged in batches.
constexpr Bytes shm_batch_bytes = 16_KiB;
// Each fragment costs a cache-line transfer between the cores, and the last is not overlapped.
constexpr Bytes small_fragment_bytes = 16_KiB;
constexpr Bytes large_fragment_bytes = 32_KiB;
constexpr Bytes max_small_fragment_message_bytes = 256_KiB;
// Copies are fastest between addresses with equal low bits, so from this message size the staging
// area has the send buffer's offset in a page.
constexpr Bytes min_page_aligned_bytes = 16_KiB;
// From this message size, batches pass through a StagingRing of about `ring_bytes`.
constexpr Bytes min_ring_message_bytes = 3_MiB;
constexpr Bytes ring_bytes = 1_MiB;
static_assert(min_ring_message_bytes > max_small_message_bytes);  // a ring serves one round

// Up to this size, the sender reacquires the next staging area's cache lines at the end of a round.
constexpr Bytes max_prefetched_bytes = 4_KiB;
// The chunk size of a cooperative copy, which is used from two chunks on.
constexpr Bytes cooperative_chunk_bytes = 256_KiB;
// A receiver that is this late is probably not polling.
constexpr os::Nanoseconds wakeup_interval = 500 * os::microsecond;

// ---- Streams ----

constexpr Bytes network_batch_bytes = 64_KiB;
// Streams let threads push concurrently, but each may cost an endpoint.
constexpr Bytes bytes_per_stream = 4_MiB;
constexpr Bytes max_stream_count = 4;
constexpr Bytes max_payload_bytes = 16_KiB;
// Limits on the rounds that a sender runs ahead of the last CTS, which the receiver must buffer.
constexpr std::uint64_t max_rounds_ahead = 16;
constexpr Bytes max_bytes_ahead = 2 * max_small_message_bytes;
// A write and its FIN cost one round trip more than packets, and system calls in a software
// provider.
constexpr Bytes min_hardware_write_bytes = 16_KiB;
constexpr Bytes min_software_write_bytes = 64_KiB;
// On a channel with zero copy. Copying a smaller range costs less than a second system call.
constexpr Bytes min_message_bytes = 64_KiB;
constexpr Bytes max_message_bytes = 1_MiB;
// A send through a socket takes 10 us whatever its size, so partitions that become ready this soon
// after a send wait for a later one.
constexpr os::Nanoseconds coalescing_interval = 50 * os::microsecond;
// Parrived sees a write only when all of it has arrived.
constexpr Bytes max_write_bytes = 2_MiB;

}  // namespace dunlin::part::tuning
