// The tuned constants of one-sided communication.
#pragma once

#include <cstdint>

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::rma::tuning {

// ---- Creation ----

// Descriptors are exchanged for this many ranks at a time, which bounds a rank's transient memory.
constexpr int descriptors_per_exchange = 4096;

// ---- Accumulates on mapped memory ----

// Larger accumulates use the vector kernels, under the accumulate lock.
constexpr Bytes max_cpu_atomic_bytes = 32;
// Bytes processed per acquisition of the accumulate lock. A fetch reads the target twice, so a
// staged chunk fits in the L1 cache. Smaller direct chunks bounce cache lines between ranks.
constexpr Bytes staged_chunk_bytes = 16_KiB;
constexpr Bytes direct_chunk_bytes = 4_MiB;

// ---- Active messages ----

// The size of a fragment that is staged on the stack, or sent to a local peer.
constexpr Bytes max_fragment_bytes = 16_KiB;
// Up to this size, fragments through a local peer's ring arrive before a rendezvous would.
constexpr Bytes max_pipelined_bytes = 64_KiB;
// Up to this size, a fragment waits for the packet of MPI_Win_complete, to share its send.
constexpr Bytes max_deferred_bytes = 32_KiB;
// Limits on the resources that one origin can occupy at a target.
constexpr Bytes max_pending_fetch_bytes = 256_KiB;
constexpr int max_bulk_transfers = 32;
// How long a local peer counts as not polling after its progress thread replied. The interval
// doubles with each such reply.
constexpr os::Nanoseconds min_not_polling_interval = 500 * os::microsecond;
constexpr os::Nanoseconds max_not_polling_interval = 16 * os::millisecond;

// ---- RDMA ----
// A software provider makes one system call per RDMA operation, while packets are coalesced.

// From this mean block size, one RDMA operation per block costs less than packing the blocks.
constexpr Bytes min_hardware_block_bytes = 1_KiB;
constexpr Bytes min_software_block_bytes = 64_KiB;
constexpr int sampled_block_count = 16;
// With a software provider, a series of operations of up to this size uses active messages.
constexpr Bytes max_coalesced_operation_bytes = 4_KiB;
// With a software provider, larger accumulates use active messages.
constexpr Bytes max_software_atomic_bytes = 1_KiB;

// ---- Synchronization ----

// The interval between remote wakeups doubles from the minimum, which is longer than a polling
// local peer needs for a packet, and than the wakeup of a sleeping one.
constexpr os::Nanoseconds min_wakeup_interval = 50 * os::microsecond;
constexpr os::Nanoseconds max_wakeup_interval = os::millisecond;
constexpr std::uint32_t polls_per_clock_read = 64;
// How long MPI_Win_lock_all yields to queued lock requests.
constexpr os::Nanoseconds lock_all_timeout = os::millisecond;
// Synchronization calls that do not block poll once in this many calls.
constexpr std::uint32_t sync_calls_per_poll = 128;

}  // namespace dunlin::rma::tuning
