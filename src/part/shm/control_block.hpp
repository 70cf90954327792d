// The shared memory of the staged and pulled protocols.
#pragma once

#include <array>
#include <atomic>

#include "part/init_message.hpp"
#include "part/ready_flag.hpp"
#include "part/shm/cooperative_copy.hpp"
#include "part/shm/staging_ring.hpp"

namespace dunlin::part {

// The start of the sender's shared memory for one request, zero-initialized. The staging areas
// follow, each with flags and then data, and then the StagingRing.
struct SharedControlBlock {
  // The receiver polls this word instead of the flags, whose cache lines then stay with the sender
  // while it marks many small fragments. It holds the round and a ready fragment, or
  // `all_fragments`.
  struct alignas(false_sharing_size) ReadyNotification {
    std::atomic<std::uint64_t> word;  // sender only; a release store publishes what it names
  };
  static constexpr std::size_t all_fragments = (1ULL << 48) - 1;
  static constexpr std::uint64_t encode_notification(Round round, std::size_t fragment) {
    return round << 48 | fragment;
  }

  std::array<ReadyNotification, 2> notifications;
  // Written by the receiver. A release store returns that round's staging area or buffer.
  alignas(false_sharing_size) std::atomic<Round> consumed_round;
  // Written by the receiver. A release store returns the ring's slots of the round's first batches.
  alignas(false_sharing_size) std::atomic<std::size_t> fetched_batch_count;
  // Written by the receiver: it has matched, and can read the send buffer.
  alignas(false_sharing_size) std::atomic<bool> can_pull;
  // Written by the sender. From this round on, a ready fragment is staged only with its batch.
  std::atomic<Round> first_lazy_round;
  std::atomic<bool> is_closed;  // written by the receiver, as its last access
  // Written by either side: the send buffer no longer holds the message.
  std::atomic<bool> is_aborted;
  CooperativeCopy cooperative_copy;
};

// The addresses of one round's notification, flags and data.
struct StagingArea {
  std::atomic<std::uint64_t>* notification = nullptr;
  ReadyFlag* ready_flags = nullptr;
  ReadyFlag* batch_flags = nullptr;
  std::byte* data = nullptr;
};

// The offsets of the staging areas behind a control block, which both sides derive from the init
// message.
class StagingLayout {
 public:
  explicit StagingLayout(const InitMessage& message);

  Bytes get_alignment() const { return alignment_; }
  // The size of the control block, all staging areas and the ring.
  Bytes get_total_bytes() const { return slots_offset_ + ring_.slot_count * ring_.slot_bytes; }
  StagingRing get_ring(SharedControlBlock& control_block) const;
  // Indexed by the round's parity. Both are the same, unless there are two staging areas.
  std::array<StagingArea, 2> get_areas(SharedControlBlock& control_block) const;

 private:
  Bytes get_ring_offset() const { return first_area_offset_ + area_count_ * area_bytes_; }

  std::size_t area_count_;  // 1 if the message is pulled: that area has only flags
  Bytes alignment_;
  Bytes first_area_offset_;
  Bytes batch_flags_offset_;
  Bytes data_offset_;
  Bytes area_bytes_;
  StagingRing ring_;  // without its addresses
  Bytes slots_offset_;
};

}  // namespace dunlin::part
