#include "part/shm/shm_sender.hpp"

#include "engine/runtime.hpp"
#include "memory/shared_copy.hpp"
#include "part/tuning.hpp"

namespace dunlin::part {

ShmSender::ShmSender(Vci& vci, Proc destination, shm::LocalPeer& receiver,
                     InitMessage& init_message, const ConstBuffer& data, MarkedPartitions& marked)
    : vci_(vci),
      destination_(destination),
      receiver_(receiver),
      init_message_(init_message),
      layout_(init_message.layout),
      data_(data),
      marked_(marked),
      staged_batch_tags_(init_message.is_staged_in_batches() ? layout_.get_batch_count() : 0) {
  const StagingLayout staging_layout(init_message);
  shm::Heap& heap = get_runtime().get_heap();
  control_block_ = reinterpret_cast<SharedControlBlock*>(
      heap.allocate_zeroed(staging_layout.get_total_bytes(), staging_layout.get_alignment()));
  staging_areas_ = staging_layout.get_areas(*control_block_);
  ring_ = staging_layout.get_ring(*control_block_);
  init_message.control_block = heap.get_shared_offset(control_block_);
}

ReadyFlag* ShmSender::start_round() {
  round_ = marked_.get_round();
  staging_area_ = staging_areas_[round_ % 2];
  wakeup_deadline_ = 0;
  fetched_batch_count_.store(0, std::memory_order_relaxed);
  if (!is_lazy_ && layout_.fragments_per_batch > 1 && layout_.partition_count > 1 &&
      control_block_->can_pull.load(std::memory_order_relaxed)) {
    control_block_->first_lazy_round.store(round_, std::memory_order_relaxed);
    is_lazy_ = true;
  }
  return staging_area_.ready_flags;
}

// The receiver unpacks each fragment while the next is packed. `notify_receiver` reports the last.
void ShmSender::publish_fragments(Range fragments) {
  if (is_lazy_ || !init_message_.staging_area_count) {
    return set_flags(staging_area_.ready_flags, fragments, round_);
  }
  for (std::size_t first = fragments.begin; first < fragments.end;
       first += layout_.fragments_per_batch) {
    if (first != fragments.begin && layout_.fragments_per_batch == 1) notify_fragment(first - 1);
    const Range range{first, std::min(first + layout_.fragments_per_batch, fragments.end)};
    copy_to_staging_area(range, layout_.fragments_per_batch == 1);
    set_flags(staging_area_.ready_flags, range, round_);
  }
}

void ShmSender::notify_receiver(Range partitions, Range fragments) {
  const Range completed_batches = layout_.get_completed_batches(fragments);
  if (init_message_.is_staged_in_batches()) stage_batches(completed_batches, fragments);
  if (partitions.end == layout_.partition_count && marked_.are_all_marked_below(partitions.begin)) {
    return notify_all_fragments();
  }
  completed_batches.empty() ? receiver_.notify_waiters() : notify_fragment(fragments.end - 1);
}

// Flags each batch whose fragments are all ready. Only the first can contain another call's
// fragments. In a batched layout, each fragment is one partition.
void ShmSender::stage_batches(Range batches, Range own_fragments) {
  for (std::size_t batch = batches.begin; batch < batches.end; ++batch) {
    const Range fragments = layout_.get_fragments({batch, batch + 1});
    if (fragments.begin < own_fragments.begin &&
        !marked_.are_all_marked_below(own_fragments.begin) &&
        !marked_.are_all_marked({fragments.begin, own_fragments.begin})) {
      continue;
    }
    if (is_lazy_) copy_to_staging_area(fragments, true);
    set_flags(staging_area_.batch_flags, {batch, batch + 1}, round_);
    staged_batch_tags_[batch] = get_round_tag(round_);
    if (fragments.end < own_fragments.end) notify_fragment(fragments.end - 1);
  }
}

bool ShmSender::is_slot_free(std::size_t batch) {
  if (batch < fetched_batch_count_.load(std::memory_order_acquire) + ring_.slot_count) return true;
  const std::size_t count = control_block_->fetched_batch_count.load(std::memory_order_acquire);
  fetched_batch_count_.store(count, std::memory_order_release);
  return batch < count + ring_.slot_count;
}

void ShmSender::copy_to_staging_area(Range fragments, bool is_whole_batch) {
  const Range bytes = layout_.get_byte_range(fragments);
  std::byte* destination = staging_area_.data + bytes.begin;
  if (ring_.slot_count > 0 && is_whole_batch) {
    const std::size_t batch = fragments.begin / layout_.fragments_per_batch;
    const bool uses_slot = is_slot_free(batch);
    ring_.set_location(batch, uses_slot);
    if (uses_slot) destination = ring_.get_slot(batch, destination);
  }
  pack_to_shared(data_, bytes.begin, {destination, bytes.size()});
}

void ShmSender::notify_fragment(std::size_t fragment) {
  staging_area_.notification->store(SharedControlBlock::encode_notification(round_, fragment),
                                    std::memory_order_release);
  receiver_.notify_waiters();
}

// Call it only after every other Pready has returned.
void ShmSender::notify_all_fragments() {
  for (std::size_t batch = 0; batch < staged_batch_tags_.size(); ++batch) {
    if (staged_batch_tags_[batch] == get_round_tag(round_)) continue;
    const Range fragments = layout_.get_fragments({batch, batch + 1});
    stage_batches({batch, batch + 1}, fragments);
    notify_fragment(fragments.end - 1);
  }
  notify_fragment(SharedControlBlock::all_fragments);
  notified_round_ = round_;
  // Later stores to the send buffer must not pass the notification: see `fetch_unbatched`.
  std::atomic_thread_fence(std::memory_order_release);
}

// Reacquires the cache lines of a small message off the critical path.
void ShmSender::prefetch_next_area() const {
  const StagingArea& next = staging_areas_[(round_ + 1) % 2];
  for (auto* line = reinterpret_cast<std::byte*>(next.ready_flags);
       line < next.data + layout_.get_total_bytes(); line += cache_line_bytes) {
    prefetch_for_write(line);
  }
}

bool ShmSender::try_copy_chunk() {
  CooperativeCopy& copy = control_block_->cooperative_copy;
  const auto write_chunk = [&](Range chunk, const MemoryHandle& destination) {
    return receiver_.write_memory(destination, data_.data() + chunk.begin, chunk.size());
  };
  return copy.has_started() && receiver_.is_cma_allowed() &&
         copy.try_copy_chunk(CooperativeCopy::End::back, write_chunk);
}

ProgressHook::Result ShmSender::poll_receiver() {
  if (notified_round_ != round_) notify_all_fragments();
  const bool is_double_buffered = init_message_.staging_area_count == 2;
  const Round required_round = is_double_buffered ? round_ - 1 : round_;
  if (control_block_->consumed_round.load(std::memory_order_acquire) >= required_round) {
    if (is_double_buffered && layout_.get_total_bytes() <= tuning::max_prefetched_bytes) {
      prefetch_next_area();
    }
    return ProgressHook::Result::done;
  }
  if (try_copy_chunk()) {
    receiver_.notify_waiters();
    return ProgressHook::Result::progressed;
  }
  if (!is_double_buffered) {
    const os::Nanoseconds now = os::get_monotonic_time();
    if (wakeup_deadline_ != 0 && now >= wakeup_deadline_) {
      vci_.request_remote_progress(destination_);
    }
    if (now >= wakeup_deadline_) wakeup_deadline_ = now + tuning::wakeup_interval;
  }
  return ProgressHook::Result::idle;
}

}  // namespace dunlin::part
