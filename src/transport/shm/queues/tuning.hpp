// The tuned constants of the shared-memory queues.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace dunlin::shm::queue_tuning {

// A sender uses the peer's receive FIFO for this many packets, and then opens a private ring. Each
// `fifo_bytes_per_packet` count as one more packet, so that no single sender fills the FIFO.
constexpr std::uint32_t packets_before_ring = 16;
constexpr Bytes fifo_bytes_per_packet = 4_KiB;

// The rings that a rank writes, and those that it reads. Bounds its memory and the time of a poll.
constexpr std::uint32_t max_ring_count = 32;

// A rank's rings after this many wrap around after `early_wrap_bytes`, for as long as that
// suffices. An early wrap costs a little, but many rings then take few pages and fit in the caches
// together.
constexpr std::uint32_t max_full_length_ring_count = 4;
constexpr Bytes early_wrap_bytes = 16_KiB;

// A large ring keeps two cores streaming, but all of a node's rings compete for its caches.
constexpr Bytes get_ring_capacity(int local_rank_count, bool is_oversubscribed) {
  if (local_rank_count <= 16) return 512_KiB;
  return is_oversubscribed && local_rank_count > 32 ? 128_KiB : 256_KiB;
}

// Packets taken from one queue in one poll, so that no sender starves the receiver's other work.
constexpr int max_packets_per_poll = 64;

// In a stream of small packets, both ends prefetch this many lines ahead. With more, they take
// lines from each other's caches.
constexpr std::uint32_t stream_prefetch_line_count = 4;
// A sender prefetches all lines of its next packet if the last message was smaller than this.
constexpr Bytes max_send_prefetch_bytes = 1_KiB;
// A waiting receiver prefetches as many bytes as the last packet had, if that was at most this
// many. With more, it takes lines from a sender that is still writing them.
constexpr Bytes max_receive_prefetch_bytes = 640;
// In a burst of packets below this size, the receiver prefetches the next one too.
constexpr Bytes max_burst_prefetch_bytes = 2_KiB;
// Copying a packet above this size takes long enough to hide the fetch of the next header.
constexpr Bytes min_header_prefetch_bytes = 4_KiB;

// Small fragments start the pipeline sooner, and large ones cost less per byte. A message has about
// `fragments_per_message`, each within these limits and a multiple of the granularity.
constexpr Bytes fragments_per_message = 8;
constexpr Bytes min_fragment_bytes = 16_KiB;
// Packing is slower than copying, so the pipeline pays for itself at a smaller size.
constexpr Bytes min_packed_fragment_bytes = 4_KiB;
constexpr Bytes max_fragment_bytes = 60_KiB;
constexpr Bytes fragment_granularity = 4_KiB;

// A message of this size is faster in a bounce buffer than in the ring, by up to two times.
constexpr Bytes min_bounce_bytes = 1_KiB;
// The two sizes of bounce buffers, and how many of each a VCI retains.
constexpr Bytes small_bounce_buffer_bytes = 8_KiB;
constexpr std::uint32_t max_small_bounce_buffer_count = 32;
constexpr std::uint32_t max_large_bounce_buffer_count = 4;

// Packets for which a pair avoids its fastbox after it overlapped with ring traffic.
constexpr std::uint8_t fastbox_backoff_packet_count = 128;

}  // namespace dunlin::shm::queue_tuning
