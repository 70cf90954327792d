// The tuned constants of copies to and from user buffers.
#pragma once

#include "base/types.hpp"

namespace dunlin {

// From this size on, `copy_to_shared` overwrites full cache lines without fetching them.
constexpr Bytes min_full_line_copy_bytes = 256;

// From this size on, a copy uses the kernel that CopyKernelTuner selects.
constexpr Bytes min_tuned_copy_bytes = 2_KiB;
// The timed copies of each kernel in a round, and the size of each.
constexpr int copy_sample_count = 5;
constexpr Bytes max_copy_sample_bytes = 64_KiB;
// Copies between two rounds. It doubles while the result stays the same.
constexpr int min_copy_backoff_count = 64;
constexpr int max_copy_backoff_count = 1024;
// The first copies fault pages in.
constexpr int initial_copy_backoff_count = 16;
// Another kernel must be faster by this ratio to replace the current one.
constexpr float copy_switch_ratio = 1.08F;
// A kernel that is slower by this ratio in two samples gets no more.
constexpr float copy_early_exit_ratio = 1.6F;
// After non-temporal stores the reader loads from memory, which the writer's time does not show.
// Between dies of AMD family 25 the writer gains 2 to 4 times, and within one it loses.
constexpr float non_temporal_penalty = 1.5F;
// How far ahead of its stores the prefetching kernel requests cache lines.
constexpr Bytes store_prefetch_bytes = 1_KiB;

// ChoiceTuner. The first operations after a change of method find the data in the caches where the
// other method left it, and are not timed.
constexpr int choice_warmup_count = 2;
constexpr int choice_timed_count = 4;
// A candidate must be faster by the first ratio to win. Slower by the second, it loses at once.
constexpr float choice_switch_ratio = 1.03F;
constexpr float choice_early_exit_ratio = 1.4F;
// A loop's period decides if it is at most this many durations, and varies by less than this ratio.
constexpr float max_period_ratio = 8;
constexpr float max_period_spread = 1.3F;
// Operations between rounds: enough that measuring the slower method costs one part in
// `inverse_measurement_overhead` of the time, within these bounds.
constexpr int inverse_measurement_overhead = 100;
constexpr int min_choice_backoff_count = 16;
constexpr int max_choice_backoff_count = 4096;
constexpr int inherited_backoff_count = 64;
// This many consecutive durations that differ by this ratio end a backoff, after this minimum.
constexpr int choice_deviation_count = 6;
constexpr float choice_change_ratio = 1.4F;
constexpr int min_change_backoff_count = 64;

// The stack buffer in which `pack_to_shared` assembles noncontiguous data.
constexpr Bytes shared_pack_chunk_bytes = 16_KiB;

// A noncontiguous fragment is unpacked in chunks of this size, with the next one prefetched.
constexpr Bytes unpack_prefetch_bytes = 4_KiB;
// A smaller destination is assumed to fit in the last-level cache, whose size is then not read.
constexpr Bytes min_non_temporal_bytes = 4_MiB;

// The chunks of a single copy are large enough to amortize a system call, and small enough that
// neither end waits long for the other. A very large copy has `max_copy_chunk_count` larger ones.
constexpr Bytes preferred_copy_chunk_bytes = 256_KiB;
constexpr Bytes max_copy_chunk_count = 32;

}  // namespace dunlin
