// The tuned constants of the point-to-point protocols. The eager limits are in
// transport/capabilities.hpp.
#pragma once

#include <cstdint>

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::engine_tuning {

// Up to this size, a message is fastest in the ring, where the receiver fetches it with its header.
constexpr Bytes max_inline_eager_bytes = 8_KiB;

// From this size on, a message that could be eager may use rendezvous, which allows a single copy.
constexpr Bytes min_single_copy_bytes = 24_KiB + 1;
// After this many eager messages of a size class, a sender tries rendezvous for the next few.
constexpr std::uint16_t eager_count_before_calibration = 16;
constexpr std::uint16_t calibration_rendezvous_count = 8;
// The first pass through a ring faults its pages in, which is slow. On a node with more ranks than
// this most pairs seldom communicate, so they use a single copy until small packets open a ring.
constexpr int max_small_node_rank_count = 16;

// A receiver that asked for a pipelined copy and gets no fragment within this time copies the
// message itself, so that it does not wait for a sender that computes.
constexpr os::Nanoseconds pull_fallback_timeout = 30 * os::microsecond;
constexpr os::Nanoseconds oversubscribed_pull_fallback_timeout = 2 * os::millisecond;
// When oversubscribed, the CPU time of a pipelined copy relative to the receiver's. The sender's
// part is the larger one, since the ring has left its cache.
constexpr int pipelined_cost_percent = 240;
// The additional time that a sender gets to start a copy on a GPU that both ends use.
constexpr os::Nanoseconds delegated_copy_timeout = 300 * os::microsecond;
// Streamed to one peer in one poll. Incoming packets come next, since the peer may be streaming
// too.
constexpr Bytes max_streamed_bytes_per_poll = 512_KiB;
// A progress thread releases the VCI's lock after copying this much, since the program may need it.
constexpr Bytes max_background_copy_bytes = 256_KiB;
// The payload that follows an RTS on a network: the most that TCP sends in one unit.
constexpr Bytes max_rts_payload_bytes = 63_KiB;

// What an unexpected message is charged in addition to its data.
constexpr std::int64_t message_overhead_bytes = 256;
// A receiver divides `total_credit_bytes` among the ranks of the job, within the limits below.
constexpr std::int64_t total_credit_bytes = 64_MiB;
constexpr std::int64_t min_initial_credit_bytes = 256_KiB;
constexpr std::int64_t max_initial_credit_bytes = 4_MiB;
// Blocked senders that no receive waits for get this much overdraft per interval: 16 MiB/s.
constexpr std::int64_t credit_grant_bytes = 128_KiB;
constexpr os::Nanoseconds overdraft_interval = 8 * os::millisecond;

// A receive with no request spins this long, a few microseconds, during which the VCI makes no
// other progress. So one call in `inline_receives_per_poll` takes the general path, which polls
// everything.
constexpr Bytes max_inline_receive_spin_count = 8000;
constexpr std::uint32_t inline_receives_per_poll = 256;

// How often a sender that cancels wakes its receiver, and checks whether that has finalized.
constexpr os::Nanoseconds cancel_check_interval = 2 * os::millisecond;

// A VCI finds the connections of this many neighboring ranks in an array, and hashes the others.
constexpr int directly_indexed_peer_count = 1024;

// The unfinished progress hooks that a partial scan runs.
constexpr int hooks_per_poll = 32;

// Taking a VCI's lock from its bias owner interrupts that thread, so other threads seldom poll it.
constexpr os::Nanoseconds foreign_poll_interval = 100 * os::microsecond;

}  // namespace dunlin::engine_tuning
