#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/types.hpp"
#include "memory/tuning.hpp"

namespace dunlin {

// Distributes the chunks of one single-copy transfer between its two ends. The receiver claims them
// from the front and the sender from the back, so either can copy all while the other computes.
// It is in the sender's shared heap and is reused with a new generation, which a late receiver's
// claims do not match.
class alignas(false_sharing_size) SharedChunkCounter {
 public:
  enum class End { front, back };
  enum class Outcome { unfinished, copied, failed };

  static Bytes get_chunk_size(Bytes size) {
    const Bytes preferred_bytes =
        std::max(std::min(size / 2, preferred_copy_chunk_bytes), size / max_copy_chunk_count);
    return round_up(std::max<Bytes>(preferred_bytes, 1), 4_KiB);
  }

  std::uint32_t get_generation() const {
    return claim_state_.load(std::memory_order_relaxed) >> 32;
  }

  void advance_generation() {
    completion_state_.store(0, std::memory_order_relaxed);
    claim_state_.store(std::uint64_t{get_generation() + 1} << 32, std::memory_order_relaxed);
  }

  // Lets the sender switch to a pipelined copy. Fails if a chunk has been claimed.
  bool try_revoke() {
    std::uint64_t unclaimed_state = std::uint64_t{get_generation()} << 32;
    return claim_state_.compare_exchange_strong(unclaimed_state, unclaimed_state + (1ULL << 32),
                                                std::memory_order_relaxed);
  }

  std::optional<std::uint32_t> try_claim_chunk(End end, std::uint32_t generation,
                                               std::uint32_t chunk_count) {
    for (std::uint64_t state = claim_state_.load(std::memory_order_relaxed);;) {
      const std::uint32_t front_count = state & 0xffff;
      const std::uint32_t back_count = state >> 16 & 0xffff;
      if (state >> 32 != generation || front_count + back_count == chunk_count) return std::nullopt;
      if (claim_state_.compare_exchange_weak(state, state + (end == End::front ? 1 : 1 << 16),
                                             std::memory_order_relaxed)) {
        return end == End::front ? front_count : chunk_count - 1 - back_count;
      }
    }
  }

  // Adds one end's `claimed_count` chunks. The end that reports last gets the overall outcome.
  Outcome report_chunks(std::uint32_t claimed_count, bool all_copied, std::uint32_t chunk_count) {
    const std::uint32_t increment = claimed_count + (all_copied ? 0 : 1 << 16);
    return decode_outcome(
        completion_state_.fetch_add(increment, std::memory_order_acq_rel) + increment, chunk_count);
  }
  Outcome get_outcome(std::uint32_t chunk_count) const {
    return decode_outcome(completion_state_.load(std::memory_order_acquire), chunk_count);
  }

 private:
  static Outcome decode_outcome(std::uint32_t state, std::uint32_t chunk_count) {
    if ((state & 0xffff) < chunk_count) return Outcome::unfinished;
    return state >> 16 ? Outcome::failed : Outcome::copied;
  }

  // The generation, then 16 bits each for the chunks claimed from the back and from the front.
  std::atomic<std::uint64_t> claim_state_ = 0;
  // 16 bits each for the failed reports and the reported chunks. An update publishes their data.
  std::atomic<std::uint32_t> completion_state_ = 0;
};

}  // namespace dunlin
