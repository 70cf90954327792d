// The tuned constants of the collectives. P is the number of ranks. The thresholds that select an
// algorithm are used in selection/rule_table.cpp.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::coll::tuning {

// Setup and flow control.

// The call at which a team creates its shared-memory contexts, so that a short-lived team does not.
constexpr std::uint64_t setup_call_number = 4;
constexpr std::uint64_t pair_setup_call_number = 16;
// A call of this size does so at once.
constexpr Bytes min_immediate_setup_bytes = 1_MiB;
// A nonblocking call does no work before it returns if a block has this size, or if one for each
// rank has the total. Deferral costs half a microsecond.
constexpr Bytes min_deferred_block_bytes = 256_KiB;
constexpr Bytes min_deferred_total_bytes = 1_MiB;
// Calls between flow-control barriers. Prime, so that a program's loop cannot always miss them.
constexpr std::uint64_t flow_control_period = 127;

// Shared-memory layout. Large staging buffers save context switches or system calls. They shrink as
// P grows, since a rank may map those of all other ranks.

constexpr Bytes staging_bytes_per_node = 4_MiB;  // one buffer of each rank
constexpr Bytes min_staging_buffer_bytes = 16_KiB;
constexpr Bytes default_staging_buffer_bytes = 64_KiB;
constexpr Bytes cma_staging_buffer_bytes = 256_KiB;
constexpr Bytes oversubscribed_staging_buffer_bytes = 512_KiB;
// When oversubscribed, consecutive steps share a buffer only up to this size.
constexpr Bytes max_oversubscribed_batch_bytes = 128_KiB;
constexpr int max_staging_buffer_count = 8;  // per rank; halved above the default size
constexpr int max_slot_count = 64;           // per rank; bounds a rank's lead in calls
constexpr int min_slot_count = 16;
constexpr int max_ranks_with_all_slots = 32;

// Shared-memory copies.

constexpr Bytes min_exported_bytes = 32_KiB;
// Below this, the system call costs more than the copy that it saves.
constexpr Bytes min_cma_bytes = 32_KiB;
// Where data flows one way, smaller chunks let the readers start sooner.
constexpr Bytes pipeline_chunk_count = 8;
constexpr Bytes min_pipeline_chunk_bytes = 16_KiB;
constexpr Bytes pipeline_chunk_alignment = 8_KiB;  // a block of PairBufferPool
// The most that a rank publishes on the small-message path. Every flat algorithm then has one step.
constexpr Bytes max_small_message_bytes = 16_KiB;
static_assert(max_small_message_bytes <=
                  std::min(min_staging_buffer_bytes, min_pipeline_chunk_bytes) &&
              max_small_message_bytes < min_exported_bytes);
// A smaller share of a tree reduction is not worth a flag, or a context switch, of its own.
constexpr Bytes min_share_bytes = 128;
constexpr Bytes min_oversubscribed_share_bytes = 2_KiB;
// Up to this many bytes read, each top subdomain computes the top stage itself, which saves a step.
constexpr Bytes max_redundant_read_bytes = 4_KiB;
// From this block size, an oversubscribed gather reads its sources in order of arrival.
constexpr Bytes min_out_of_order_block_bytes = 4_KiB;
// Above this many ranks, a packed scatter that would fill the root's buffers twice uses CMA.
constexpr int max_staged_scatter_ranks = 16;
// The chunk in which a block is copied between two noncontiguous buffers of one rank.
constexpr Bytes local_copy_chunk_bytes = 32_KiB;

// Device buffers, on a node with a GPU driver.

// From this size, every call checks whether all ranks have device buffers.
constexpr Bytes min_always_checked_bytes = 64_KiB;
// Smaller calls check this many times after a success, and otherwise once in the period, a prime.
constexpr int device_checks_after_success = 16;
constexpr std::uint64_t device_check_period = 61;

// Waiting.

constexpr int spin_count = 32;  // about the transfer time of a few cache lines
constexpr int oversubscribed_spins_per_rank = 64;
constexpr int max_oversubscribed_spin_ranks = 32;
constexpr std::uint32_t polls_per_mismatch_check = 1 << 16;
constexpr os::Nanoseconds first_probe_delay = 250 * os::millisecond;
constexpr std::uint32_t max_probe_count = 12;  // at doubling intervals

// Point-to-point and hierarchical algorithms.

constexpr Bytes segment_bytes = 256_KiB;  // of a pipeline
constexpr Bytes allreduce_segment_bytes = 1_MiB;
constexpr Bytes min_scan_segment_bytes = 64_KiB;
// From this many nodes, the latency of a round needs the larger of those segments.
constexpr int min_large_segment_nodes = 32;
constexpr int max_pending_rounds = 64;  // of a scattered alltoall
// Up to this size, a hop between nodes costs as much as several sends, so trees are wider.
constexpr Bytes max_low_latency_bytes = 512;
constexpr int low_latency_radix = 4;  // both are powers of two
constexpr int max_flat_tree_ranks = 8;
constexpr int min_radix_4_allreduce_ranks = 16;
// The chunks of each half of a double tree.
constexpr Bytes tree_chunk_count = 4;
constexpr Bytes min_tree_chunk_bytes = 32_KiB;
constexpr Bytes max_tree_chunk_bytes = 256_KiB;
// A further leader must save more transfer time than its step within the node costs.
constexpr Bytes min_bytes_per_leader = 64_KiB;
constexpr std::size_t max_leaders_per_node = 16;
// Up to these sizes, a block is aggregated with the others of its node, if one rank's aggregates
// then stay within the total.
constexpr Bytes max_gathered_block_bytes = 8_KiB;
constexpr Bytes max_exchanged_block_bytes = 1_KiB;
constexpr Bytes max_tcp_exchanged_block_bytes =
    16_KiB;  // a send costs as much as four copies of it
constexpr Bytes max_aggregation_bytes = 2_MiB;
constexpr std::size_t max_cached_node_maps = 16;

// Selection of shared-memory algorithms.

// In a flat reduction, each rank that receives the result reads the input of all P ranks. These
// limit the sum of those inputs.
constexpr Bytes max_flat_reduce_bytes = 16_KiB;
constexpr Bytes max_oversubscribed_flat_reduce_bytes = 1_MiB;
constexpr Bytes max_flat_allreduce_bytes = 8_KiB;
constexpr Bytes max_oversubscribed_flat_allreduce_bytes = 32_KiB;
constexpr Bytes max_shared_result_bytes = 1_MiB;
constexpr Bytes max_flat_scan_bytes = 16_KiB;
constexpr Bytes max_short_or_oversubscribed_flat_scan_bytes = 32_KiB;
constexpr int max_flat_allreduce_ranks = 16;
constexpr int max_flat_scan_ranks = 64;
// A ring's segment must be worth the context switch of its step, unless the total is so large that
// copies of all ranks' input would not stay in cache.
constexpr Bytes min_ring_segment_bytes = 16_KiB;
constexpr Bytes min_ring_total_bytes = 512_KiB;
// A flat reduce-scatter copies once more than the ring, which is cheap while the input of all ranks
// stays in cache.
constexpr Bytes min_ring_reduce_scatter_bytes = 8_MiB;
// A chain has one step of latency for each rank.
constexpr Bytes min_chain_bytes_per_rank = 2_KiB;
// From this many ranks, log2 P messages with tiny blocks take fewer cache-line transfers than
// reading P flags.
constexpr int min_logarithmic_exchange_ranks = 160;
constexpr Bytes max_logarithmic_exchange_block_bytes = 16;
constexpr Bytes max_logarithmic_reduction_block_bytes = 256;  // its messages shrink in each round
// A flat scatter or alltoall needs this much of a staging buffer for each rank, or this few steps.
constexpr Bytes min_flat_chunk_bytes = 2_KiB;
constexpr Bytes max_small_chunk_steps = 4;
// Between two ranks, a broadcast of this size is a fifth faster as a message.
constexpr Bytes min_pair_bcast_bytes = 32_KiB;
constexpr Bytes max_pair_bcast_bytes = 384_KiB;
// Where CMA is the faster method, two ranks do best with messages, whose copy both CPUs share.
constexpr Bytes min_pair_cma_bytes = 2 * min_cma_bytes;

// Selection of point-to-point algorithms.

// Up to these sizes, fewer messages are worth an extra copy of the data.
constexpr Bytes max_binomial_block_bytes = 1_KiB;
constexpr Bytes max_bruck_block_bytes = 8_KiB;  // of an allgather or a reduce-scatter, on average
constexpr Bytes max_small_allgather_bytes = 64_KiB;  // of all blocks, whatever their size
constexpr Bytes max_copied_vector_bytes = 16_MiB;    // bounds the temporary memory
// Of a two-level alltoall. Bruck's algorithm has about as many rounds.
constexpr int max_messages_per_aggregator = 16;
constexpr Bytes max_bruck_alltoall_block_bytes = 256;
constexpr int min_binomial_gather_ranks = 9;
constexpr int min_bruck_allgather_ranks = 4;
constexpr int min_bruck_alltoall_ranks = 8;
constexpr Bytes min_double_tree_bytes = 32_KiB;
// Above this, halving what a round sends pays for the round that returns the other half.
constexpr Bytes max_recursive_doubling_bytes = 16_KiB;
// Up to this, log2 P rounds with the entire vector are faster than P - 1 with one block each.
constexpr Bytes max_reduce_scatter_by_allreduce_bytes = 16_KiB;
constexpr int max_short_scan_ranks = 4;  // a linear scan is selected at any size
// On that many nodes it has the same hops between them as a two-level scan, and consecutive calls
// overlap. This bounds its hops within them.
constexpr int max_few_node_linear_scan_ranks = 32;

// The kernel may take this long to free the memory of a large process.
constexpr os::Nanoseconds termination_report_timeout = 30 * os::second;

}  // namespace dunlin::coll::tuning
