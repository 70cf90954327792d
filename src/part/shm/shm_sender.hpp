#pragma once

#include <vector>

#include "engine/vci.hpp"
#include "part/marked_partitions.hpp"
#include "part/shm/control_block.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::part {

// The send side of the staged and pulled protocols. Pready is a copy and a few plain stores: no
// lock, and no locked instruction that would wait for the cache lines that the receiver is reading.
class ShmSender {
 public:
  // Allocates the control block in the shared heap, and stores its offset in `init_message`. The
  // caller frees it, once the receiver has closed it.
  ShmSender(Vci& vci, Proc destination, shm::LocalPeer& receiver, InitMessage& init_message,
            const ConstBuffer& data, MarkedPartitions& marked);

  SharedControlBlock& get_control_block() const { return *control_block_; }

  // Returns the round's ready flags.
  ReadyFlag* start_round();
  // Whether fragments are staged only with their whole batch, so that most only need their flag
  // set.
  bool is_lazy() const { return is_lazy_; }

  // Pready calls these two in order, before it marks its partitions.
  void publish_fragments(Range fragments);
  void notify_receiver(Range partitions, Range fragments);

  // For progress, once all partitions are marked. The result is `done` when the receiver has
  // released the memory that the next round writes.
  ProgressHook::Result poll_receiver();

 private:
  void stage_batches(Range batches, Range own_fragments);
  void copy_to_staging_area(Range fragments, bool is_whole_batch);
  bool is_slot_free(std::size_t batch);
  void notify_fragment(std::size_t fragment);
  void notify_all_fragments();
  void prefetch_next_area() const;
  bool try_copy_chunk();

  Vci& vci_;
  const Proc destination_;
  shm::LocalPeer& receiver_;
  const InitMessage& init_message_;
  const PartitionLayout layout_;
  const ConstBuffer data_;
  MarkedPartitions& marked_;
  SharedControlBlock* control_block_;
  std::array<StagingArea, 2> staging_areas_;
  StagingRing ring_;
  // A value that the receiver has published in this round. Any thread may write it.
  std::atomic<std::size_t> fetched_batch_count_ = 0;

  // Written by `start_round`.
  Round round_ = 0;
  StagingArea staging_area_;
  bool is_lazy_ = false;

  // Written by the Pready that completes a batch or the message, and published by `marked_`.
  std::vector<std::uint8_t> staged_batch_tags_;  // one round tag per batch
  Round notified_round_ = 0;

  os::Nanoseconds wakeup_deadline_ = 0;  // progress only
};

}  // namespace dunlin::part
