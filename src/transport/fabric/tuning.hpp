// The tuned constants of the libfabric transport. Sizes that both ends must agree on are in
// wire.hpp.
#pragma once

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::fabric::tuning {

// Rails.

// Upper bounds on the provider's queue sizes.
constexpr Bytes max_in_flight_count = 512;
constexpr Bytes max_receive_depth = 64;
// Registered when a rail opens, for local memory that cannot be registered later.
constexpr int bounce_buffer_count = 4;
constexpr Bytes bounce_buffer_bytes = 64_KiB;
// A VCI opens a dedicated rail, which costs up to 150 MiB and 50 ms, after another thread of the
// application has held the shared rails this often while it had traffic.
constexpr int max_lock_conflict_count = 32;
// It then polls the shared rail this seldom, unless it has requests or regions there.
constexpr std::uint32_t polls_per_shared_rail_poll = 16;

// Messaging.

// Packets share a datagram up to this size. A send through a socket costs microseconds whatever its
// size, and ofi_rxm needs a second round trip above 16 KiB.
constexpr Bytes tcp_batch_bytes = 63_KiB;
constexpr Bytes default_batch_bytes = 16_KiB;
// Beyond the VCI's limit a peer gets one buffer, so that blocked peers cannot starve the others.
constexpr Bytes max_send_buffers_per_peer = 16;
constexpr Bytes max_send_buffers_per_vci = 128;
// A socket queues data for which no buffer is posted, so two buffers per connection suffice. They
// are used round-robin, so a small number stays in the cache.
constexpr Bytes tcp_receive_buffers_per_peer = 2;
constexpr Bytes min_tcp_receive_buffer_count = 4;
constexpr Bytes max_tcp_receive_buffer_count = 16;
// After a shorter head of a zero-copy packet, the provider would read ahead before a receive is
// posted for the remainder.
constexpr Bytes min_zcopy_head_bytes = 16_KiB;

// What a provider opens for an endpoint, apart from its connections.
constexpr int descriptors_per_endpoint = 16;

// Send coalescing.

// A longer send means that the thread was preempted.
constexpr os::Nanoseconds max_send_duration = 10 * os::microsecond;
// Packets are held for at most this many times the duration of a send.
constexpr int max_hold_factor = 16;
// A longer delay of held packets suspends coalescing for `suspension_factor` times as long, which
// bounds the loss of a program that computes after its bursts at 5%.
constexpr os::Nanoseconds max_harmless_delay = 50 * os::microsecond;
constexpr int suspension_factor = 20;
constexpr os::Nanoseconds max_suspension = 100 * os::millisecond;

// RDMA.

// Outstanding operations of a VCI, from which it reports congestion.
constexpr Bytes max_rdma_request_count = 256;
// Bounds the time that one registration takes.
constexpr Bytes max_rdma_chunk_bytes = 64_MiB;
// Where local memory must be registered, a copy is cheaper up to this size. The staging buffer also
// holds an atomic's operands, results and comparands.
constexpr Bytes rdma_staging_bytes = 4_KiB;
constexpr Bytes min_stripe_bytes = 128_KiB;
// Registered rendezvous buffers of a VCI. On hardware each pins memory.
constexpr Bytes max_hardware_registration_count = 128;
constexpr Bytes max_software_registration_count = 4096;

// Failure detection.

constexpr os::Nanoseconds check_interval = 10 * os::millisecond;
constexpr os::Nanoseconds ping_timeout = 400 * os::millisecond;  // before the ping, and after it
constexpr os::Nanoseconds probe_timeout = 2 * os::second;
constexpr os::Nanoseconds warning_timeout = 5 * os::second;

}  // namespace dunlin::fabric::tuning
