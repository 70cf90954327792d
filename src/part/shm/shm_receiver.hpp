#pragma once

#include <optional>

#include "part/arrival_counters.hpp"
#include "part/ready_flag_scanner.hpp"
#include "part/shm/control_block.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::part {

// The receiver side of the staged and pulled protocols. Not thread-safe.
class ShmReceiver {
 public:
  ShmReceiver(shm::LocalPeer& sender, const InitMessage& init_message,
              SharedControlBlock& control_block, ArrivalCounters& arrivals);

  void start_round(Round round);
  // Copies ready fragments, and returns true if there were any. Always checks `requested_bytes`,
  // and all other fragments within microseconds.
  bool fetch_ready(Range requested_bytes);
  // Releases the round's staging area or send buffer to the sender.
  void finish_round();

  // Whether the sender may still write a chunk to the receive buffer.
  bool is_sender_copying() { return is_copy_active_ && !try_finish_cooperative_copy(); }
  // Call it after a copy. False if that may have read from a sender that has aborted or failed.
  bool is_data_valid() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return !control_block_.is_aborted.load();
  }

  // Set if CMA failed for some pages. They count as arrived.
  std::optional<Error> failure;

 private:
  bool scan_fragments(Range fragments);
  bool scan_batches(Range fragments);
  bool fetch_known_ready(Range fragments);
  void fetch_fragments(Range fragments);
  void unpack_staged(Range fragments);
  void release_slots();
  void fetch_unbatched(Range fragments);
  void pull_or_fail(Range bytes);
  [[nodiscard]] bool try_pull(Range bytes);
  void start_cooperative_copy(Range bytes);
  bool try_finish_cooperative_copy();

  shm::LocalPeer& sender_;
  const InitMessage init_message_;
  SharedControlBlock& control_block_;
  ArrivalCounters& arrivals_;
  ReadyFlagScanner scanner_;
  ReadyFlagScanner batch_scanner_;
  const std::array<StagingArea, 2> staging_areas_;
  const StagingRing ring_;
  Round round_ = 0;
  StagingArea staging_area_;
  std::uint64_t last_notification_ = 0;
  std::size_t released_batch_count_ = 0;
  bool is_copy_active_ = false;  // the cooperative copy is unfinished
};

}  // namespace dunlin::part
