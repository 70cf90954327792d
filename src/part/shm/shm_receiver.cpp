#include "part/shm/shm_receiver.hpp"

#include <cerrno>

#include "base/config.hpp"
#include "engine/runtime.hpp"
#include "memory/shared_copy.hpp"

namespace dunlin::part {

ShmReceiver::ShmReceiver(shm::LocalPeer& sender, const InitMessage& init_message,
                         SharedControlBlock& control_block, ArrivalCounters& arrivals)
    : sender_(sender),
      init_message_(init_message),
      control_block_(control_block),
      arrivals_(arrivals),
      scanner_({0, init_message.layout.get_fragment_count()}),
      batch_scanner_({0, init_message.layout.get_batch_count()}),
      staging_areas_(StagingLayout(init_message).get_areas(control_block)),
      ring_(StagingLayout(init_message).get_ring(control_block)) {}

void ShmReceiver::start_round(Round round) {
  round_ = round;
  released_batch_count_ = 0;
  staging_area_ = staging_areas_[round % 2];
  scanner_.start_round(round, staging_area_.ready_flags);
  scanner_.postpone_scan();
  batch_scanner_.start_round(round, staging_area_.batch_flags);
}

void ShmReceiver::finish_round() {
  if (init_message_.is_staged_in_batches()) batch_scanner_.take_all();
  if (ring_.slot_count > 0) control_block_.fetched_batch_count.store(0, std::memory_order_relaxed);
  control_block_.consumed_round.store(round_, std::memory_order_release);
  sender_.notify_waiters();
}

bool ShmReceiver::fetch_ready(Range requested_bytes) {
  bool made_progress = is_copy_active_ && try_finish_cooperative_copy();
  const std::uint64_t notification = staging_area_.notification->load(std::memory_order_acquire);
  if (notification ==
      SharedControlBlock::encode_notification(round_, SharedControlBlock::all_fragments)) {
    // Keeps the store that ends the round from delaying later stores.
    prefetch_for_write(reinterpret_cast<std::byte*>(&control_block_.consumed_round));
    return fetch_known_ready(scanner_.get_outstanding()) || made_progress;
  }
  const std::size_t fragment = notification & SharedControlBlock::all_fragments;
  if (notification != std::exchange(last_notification_, notification) &&
      fragment != SharedControlBlock::all_fragments) {
    const Range notified{fragment, fragment + 1};
    made_progress |=
        init_message_.is_staged_in_batches() ? scan_batches(notified) : scan_fragments(notified);
  }
  requested_bytes.end = std::min(requested_bytes.end, init_message_.layout.get_total_bytes());
  if (requested_bytes.begin < requested_bytes.end) {
    made_progress |=
        scan_fragments({init_message_.layout.find_fragment(requested_bytes.begin),
                        init_message_.layout.find_fragment(requested_bytes.end - 1) + 1});
  }
  if (made_progress) scanner_.postpone_scan();
  made_progress =
      made_progress || (scanner_.is_scan_due() && scan_fragments(scanner_.get_outstanding()));
  if (made_progress && ring_.slot_count > 0) release_slots();
  return made_progress;
}

// A batch whose fragments were pulled counts only once it is staged, since that writes its slot.
void ShmReceiver::release_slots() {
  const ReadyFlagScanner& batches =
      init_message_.is_staged_in_batches() ? batch_scanner_ : scanner_;
  const std::size_t count = batches.get_outstanding().begin;
  // Each store waits for a cache line that the sender has read.
  if (count <= released_batch_count_ + ring_.slot_count / 2) return;
  released_batch_count_ = count;
  control_block_.fetched_batch_count.store(count, std::memory_order_release);
}

bool ShmReceiver::scan_fragments(Range fragments) {
  bool found = init_message_.is_staged_in_batches() && scan_batches(fragments);
  for (Range range; !(range = scanner_.take_ready(fragments)).empty();
       fragments.begin = range.end) {
    init_message_.is_staged_in_batches() ? fetch_unbatched(range) : fetch_fragments(range);
    found = true;
  }
  return found;
}

bool ShmReceiver::scan_batches(Range fragments) {
  bool found = false;
  Range candidates = init_message_.layout.get_enclosing_batches(fragments);
  for (Range range; !(range = batch_scanner_.take_ready(candidates)).empty();
       candidates.begin = range.end) {
    found |= fetch_known_ready(init_message_.layout.get_fragments(range));
  }
  return found;
}

bool ShmReceiver::fetch_known_ready(Range fragments) {
  const std::size_t first = fragments.begin;
  for (Range range; !(range = scanner_.take_known_ready(fragments)).empty();
       fragments.begin = range.end) {
    fetch_fragments(range);
  }
  return fragments.begin != first;
}

void ShmReceiver::unpack_staged(Range fragments) {
  const PartitionLayout& layout = init_message_.layout;
  while (!fragments.empty()) {
    Range range = fragments;
    const std::byte* data = staging_area_.data + layout.get_offset(range.begin);
    if (ring_.slot_count > 0) {
      const std::size_t batch = range.begin / layout.fragments_per_batch;
      const Range batch_fragments = layout.get_fragments({batch, batch + 1});
      const std::byte* batch_data = staging_area_.data + layout.get_offset(batch_fragments.begin);
      range.end = std::min(range.end, batch_fragments.end);
      if (ring_.contains(batch)) data = ring_.get_slot(batch, batch_data) + (data - batch_data);
    }
    const Range bytes = layout.get_byte_range(range);
    arrivals_.unpack_range(bytes.begin, {data, bytes.size()});
    fragments.begin = range.end;
  }
}

void ShmReceiver::fetch_fragments(Range fragments) {
  if (init_message_.staging_area_count) return unpack_staged(fragments);
  const Range bytes = init_message_.layout.get_byte_range(fragments);
  if (arrivals_.get_buffer().is_contiguous() &&
      bytes.size() >= 2 * tuning::cooperative_chunk_bytes && !is_copy_active_) {
    return start_cooperative_copy(bytes);
  }
  pull_or_fail(bytes);
  arrivals_.add_range(bytes);
}

// During the pull, the sender may stage all fragments, end its round and reuse its buffer. The
// notification then shows that afterwards, and the staging area has the correct data.
void ShmReceiver::fetch_unbatched(Range fragments) {
  const Round first_lazy_round = control_block_.first_lazy_round.load(std::memory_order_relaxed);
  if (first_lazy_round == 0 || round_ < first_lazy_round) return fetch_fragments(fragments);
  const Range bytes = init_message_.layout.get_byte_range(fragments);
  const bool is_pulled = try_pull(bytes);
  std::atomic_thread_fence(std::memory_order_acquire);
  if (staging_area_.notification->load(std::memory_order_acquire) ==
      SharedControlBlock::encode_notification(round_, SharedControlBlock::all_fragments)) {
    return fetch_fragments(fragments);
  }
  if (!is_pulled) pull_or_fail(bytes);
  arrivals_.add_range(bytes);
}

bool ShmReceiver::try_pull(Range bytes) {
  return sender_.read_buffer(arrivals_.get_buffer(), bytes.begin,
                             init_message_.source + bytes.begin, bytes.size());
}

void ShmReceiver::pull_or_fail(Range bytes) {
  if (try_pull(bytes)) return;
  // A process loses its memory a moment before its termination is reported.
  if (get_config().is_fault_tolerant && (errno == ESRCH || !sender_.is_cma_allowed())) {
    return control_block_.is_aborted.store(true);
  }
  failure = {ErrorClass::buffer,
             format_text("bytes {}..{} of the partitioned message cannot be copied: one of the two "
                         "buffers is not ordinary memory; try DUNLIN_COPY=ring",
                         bytes.begin, bytes.end)};
}

// A polling sender copies some of the chunks; otherwise the receiver copies all of them.
void ShmReceiver::start_cooperative_copy(Range bytes) {
  CooperativeCopy& copy = control_block_.cooperative_copy;
  copy.start(bytes, get_runtime().get_user_heap().get_memory_handle(arrivals_.get_buffer().data(),
                                                                    arrivals_.get_total_bytes()));
  sender_.notify_waiters();
  const auto pull_chunk = [&](Range chunk, const MemoryHandle&) { return try_pull(chunk); };
  while (copy.try_copy_chunk(CooperativeCopy::End::front, pull_chunk)) {
  }
  is_copy_active_ = true;
  try_finish_cooperative_copy();
}

bool ShmReceiver::try_finish_cooperative_copy() {
  using Outcome = SharedChunkCounter::Outcome;
  const CooperativeCopy& copy = control_block_.cooperative_copy;
  const Outcome outcome = copy.get_outcome();
  if (outcome == Outcome::unfinished) return false;
  if (outcome == Outcome::failed) pull_or_fail(copy.get_byte_range());
  arrivals_.add_range(copy.get_byte_range());
  is_copy_active_ = false;
  return true;
}

}  // namespace dunlin::part
