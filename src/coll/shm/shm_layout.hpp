// The shared memory of a ShmContext. Each rank writes only its own control block, slots and staging
// buffers, and reads those of the other ranks. All zero is the initial state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/types.hpp"
#include "coll/mismatch/signature.hpp"
#include "coll/shm/pair_buffer_pool.hpp"
#include "transport/shm/segment/heap.hpp"

namespace dunlin::coll {

// The call number in the high bits, and a step of that call in the low `step_bits`. Wraps around.
using SequenceNumber = std::uint64_t;
constexpr int step_bits = 28;

constexpr bool has_reached(SequenceNumber sequence_number, SequenceNumber target) {
  return static_cast<std::int64_t>(sequence_number - target) >= 0;
}

// One step's data. Written by its owner; the release store of `sequence_number` publishes the rest.
struct alignas(false_sharing_size) Slot {
  static constexpr Bytes first_line_bytes = 48;
  static constexpr Bytes max_inline_bytes =
      first_line_bytes +
      9 * cache_line_bytes;  // larger inline data is slower than a staging buffer
  static constexpr std::uint32_t inline_location = UINT32_MAX;
  static constexpr std::uint32_t exported_location = UINT32_MAX - 1;

  static constexpr int count_extra_lines(Bytes size) {
    return static_cast<int>((size + cache_line_bytes - first_line_bytes - 1) / cache_line_bytes);
  }

  struct ExportedBuffer {
    MemoryHandle memory;
    Bytes size;
  };

  std::atomic<SequenceNumber> sequence_number;
  std::uint32_t signature_hash;  // the hash of the call's signature
  std::uint32_t location;        // inline_location, exported_location, or a staging buffer offset
  union {
    std::array<std::byte, max_inline_bytes> bytes;
    ExportedBuffer
        exported_buffer;  // a user buffer, which other ranks read until they finish the call
  };
};

// One call of a rank. Other ranks read it only after a failure or a long wait, and at finalize.
struct alignas(cache_line_bytes) CallLogEntry {
  std::atomic<SequenceNumber> call;  // 0 while the rest is being written
  std::atomic<Bytes> bytes;
  std::atomic<std::uint32_t> history_hash;  // of all the rank's calls in this context
  std::atomic<Rank> root;
  std::atomic<Kind> kind;
  std::atomic<std::uint8_t> type_hash;
  std::atomic<OpId> op;
  std::array<std::atomic<char>, 37> name;
};

struct RankControl {
  static constexpr int log_entry_count = 16;
  static constexpr int watcher_bits = 512;

  // Release-stored by the owner, which reads no more slots up to this sequence number.
  alignas(false_sharing_size) std::atomic<SequenceNumber> finished;
  std::atomic<SequenceNumber>
      importing_call;  // owner only: the last call that read an exported buffer
  // A rank sets its bit in `watchers` before it sleeps on this owner. The owner clears the bits.
  alignas(false_sharing_size) std::atomic<bool> has_watchers;
  std::atomic<bool> has_team_failed;  // owner only: it may have left a call for that reason
  std::atomic<int> cpu;               // where the owner last waited, if oversubscribed
  std::atomic<SequenceNumber>
      revoked_call;  // owner only: the last call that failed with a buffer exported
  alignas(cache_line_bytes) std::array<std::atomic<std::uint64_t>, watcher_bits / 64> watchers;
  alignas(false_sharing_size) std::array<CallLogEntry, log_entry_count> log;
};

enum class TunedChoice : std::uint8_t {
  store_mode,     // of the readers
  export_buffer,  // or copy it in
};
constexpr int tuned_choice_count = 2;

struct ShmHeader {
  alignas(false_sharing_size)
      std::atomic<int> departed_count;  // ranks that have destroyed their ShmContext
  // By Kind and TunedChoice, with a bit for each size class: see CallTuner.
  using ChoiceMasks = std::array<std::atomic<std::uint16_t>, tuned_choice_count>;
  alignas(false_sharing_size) std::array<ChoiceMasks, kind_count> inverted_choice_masks;
};

// Sizes and offsets within the shared memory. Only the first `get_control_bytes()` must be zeroed.
struct ShmLayout {
  int rank_count = 0;
  int slot_count = 0;            // per rank; a power of two
  int staging_buffer_count = 0;  // per rank; each is reused as a unit
  Bytes staging_buffer_bytes = 0;
  bool has_pair_buffers = false;

  Bytes get_control_bytes() const {
    return round_up(
        sizeof(ShmHeader) + rank_count * (sizeof(RankControl) + slot_count * sizeof(Slot)), 4_KiB);
  }
  Bytes get_staging_bytes_per_rank() const { return staging_buffer_count * staging_buffer_bytes; }
  // Relative to the staging memory.
  Bytes get_pair_buffers_offset() const { return rank_count * get_staging_bytes_per_rank(); }
  Bytes size() const {
    return get_control_bytes() + get_pair_buffers_offset() +
           (has_pair_buffers ? PairBufferPool::total_bytes : 0);
  }

  static ShmHeader& get_header(std::byte* memory) { return *reinterpret_cast<ShmHeader*>(memory); }
  static RankControl* get_controls(std::byte* memory) {
    return reinterpret_cast<RankControl*>(memory + sizeof(ShmHeader));
  }
  Slot* get_slots(std::byte* memory) const {
    return reinterpret_cast<Slot*>(get_controls(memory) + rank_count);
  }
};

}  // namespace dunlin::coll
