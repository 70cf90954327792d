// One rank's access to the shared memory of a team on one node. Its calls run one at a time, each
// in numbered steps that are the same on all ranks. In a step a rank may publish data, which any
// other rank may read. Each rank also publishes the step up to which it has finished reading, and
// memory is reused once all have passed it. That bounds both the memory and any rank's lead.
//
// Nothing here blocks. An operation that cannot proceed returns false or null, and records the flag
// that it needs, which `CallTicket::wait_for_flag` awaits.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "coll/call.hpp"
#include "coll/shm/buffer_exporter.hpp"
#include "coll/shm/call_log.hpp"
#include "coll/shm/call_sequencer.hpp"
#include "coll/shm/call_tuner.hpp"
#include "coll/shm/flag_waiter.hpp"
#include "coll/shm/reclaim_tracker.hpp"
#include "coll/shm/shm_shape.hpp"
#include "coll/shm/slot_array.hpp"
#include "coll/shm/staging_allocator.hpp"
#include "memory/unpack_fragment.hpp"

namespace dunlin::coll {

struct RankRange {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool contains(int local_rank) const { return local_rank >= first && local_rank < end; }
};

struct PublishedSlot {
  const Slot& slot;
  int local_rank;  // of its writer

  bool is_exported() const { return slot.location == Slot::exported_location; }
};

class ShmContext : public ShmShape {
 public:
  ShmContext(Environment& environment, std::byte* memory, const ShmShape& shape);
  ShmContext(const ShmContext&) = delete;
  ShmContext& operator=(const ShmContext&) = delete;
  ~ShmContext();

  // Calls.

  CallSequencer& get_sequencer() { return sequencer_; }
  // Whether the call `number` could begin now, and publish inline data without waiting.
  bool can_begin_immediately(std::uint64_t number) {
    return sequencer_.is_idle() && is_slot_reusable(CallSequencer::get_first_step(number));
  }
  [[gnu::always_inline]] void begin_call(Team& team, std::uint64_t number,
                                         const Signature& signature, const char* name) {
    team_ = &team;
    sequencer_.begin_call(number);
    waiter_.set_expected_bytes(signature.bytes);
    signature_hash_ = signature.get_hash();
    log_.append(sequencer_.get_served_ticket(), CallSequencer::get_first_step(number), signature,
                signature_hash_, name);
  }
  // Follows `begin_call`, except on the small-message path.
  void select_copy_methods(const Signature& signature) {
    if (tuner_.begin_call(signature)) start_time_ = os::get_monotonic_time();
  }
  StoreMode get_store_mode() const { return tuner_.get_store_mode(); }
  void end_call() {
    if (team_->has_failed()) [[unlikely]]
      local_control_.has_team_failed.store(true);
    publish_finished(sequencer_.get_last_step());
    if (exporter_.has_open_export()) [[unlikely]] {
      exporter_.revoke_exports(*team_);
    }
    if (start_time_ != 0)
      tuner_.record_call(std::exchange(start_time_, 0), os::get_monotonic_time());
    sequencer_.end_call();
    local_self_.notify_waiters();
  }
  // Ends one of several algorithms within a call. The steps of the next one count from 0.
  void finish_nested_algorithm(Step step_count) {
    sequencer_.skip_steps(step_count);
    finish_steps_before(0);
  }

  // Publishing.

  // Returns memory for `size` bytes of `step`, which `publish` then makes visible.
  std::byte* try_reserve(Step step, Bytes size) {
    const SequenceNumber sequence_number = sequencer_.to_sequence_number(step);
    if (!is_slot_reusable(sequence_number)) return nullptr;
    if (size > Slot::max_inline_bytes) return try_reserve_staging(step, size);
    reserved_location_ = Slot::inline_location;
    return slots_.get_local_slot(sequence_number).bytes.data();
  }
  // How to write the memory that was reserved last.
  CopyTarget get_reserved_target() const {
    return is_in_pair_buffer(reserved_location_) ? CopyTarget::adopted : CopyTarget::shared;
  }
  void publish(Step step) { publish_slot(sequencer_.to_sequence_number(step), reserved_location_); }
  // Publishes step 0 of a call for which `can_begin_immediately` was true.
  void publish_inline(const std::byte* data, Bytes size) {
    const SequenceNumber sequence_number = sequencer_.to_sequence_number(0);
    slots_.write_inline(sequence_number, data, size);
    publish_slot(sequence_number, Slot::inline_location);
  }

  // Returns nothing unless other ranks can and should read `data` in place.
  std::optional<Slot::ExportedBuffer> try_describe_export(const ConstBuffer& data,
                                                          CmaPolicy cma_policy) const {
    if (data.size() < tuning::min_exported_bytes || !data.is_contiguous()) return {};
    return exporter_.try_describe(data, cma_policy,
                                  tuner_.inverts_default(TunedChoice::export_buffer));
  }
  // Publishes `buffer` in place of data. The call must then wait for `have_all_finished`.
  bool export_buffer(Step step, const Slot::ExportedBuffer& buffer);
  bool have_all_finished(Step step) {
    if (!tracker_.try_reclaim(sequencer_.to_sequence_number(step))) return false;
    exporter_.close_export();
    return true;
  }

  // Reading.

  // Throws if `writer` is in a different call.
  bool has_published(int writer, Step step) {
    const SequenceNumber sequence_number = sequencer_.to_sequence_number(step);
    const Slot& slot = slots_.get_slot(writer, sequence_number);
    if (slot.sequence_number.load(std::memory_order_acquire) != sequence_number) {
      waiter_.await_slot(slot, writer, sequence_number);
      return false;
    }
    if (!Signature::is_match(slot.signature_hash, signature_hash_)) [[unlikely]] {
      throw_mismatch(writer);
    }
    if (read_observer_) [[unlikely]] {
      read_observer_->record_flag_read(&slot);
    }
    return true;
  }
  // Removes from the front of `pending_ranks` those that have published, and this rank.
  bool have_all_published(RankRange& pending_ranks, Step step) {
    for (; pending_ranks.first < pending_ranks.end; ++pending_ranks.first) {
      if (pending_ranks.first != local_rank_ && !has_published(pending_ranks.first, step)) {
        return false;
      }
    }
    return true;
  }
  PublishedSlot get_published_slot(int writer, Step step) const {
    return {slots_.get_slot(writer, sequencer_.to_sequence_number(step)), writer};
  }
  // Overlaps the transfer of a later step's flag with the copy of the current step.
  void prefetch_slot(int writer, Step step) const {
    __builtin_prefetch(&get_published_slot(writer, step).slot);
  }

  // `offset` is relative to the published data, or to the entire exported buffer. A view of an
  // exported buffer is valid until the next view of the same writer.
  const std::byte* view(const PublishedSlot& published, Bytes offset, Bytes size) const {
    record_read(published, size);
    if (published.slot.location == Slot::inline_location) {
      return published.slot.bytes.data() + offset;
    }
    if (published.is_exported()) return view_exported_buffer(published, offset, size);
    return staging_memory_ + published.slot.location + offset;
  }
  // The data of a call that has one step.
  const std::byte* view_single_step(int writer, Bytes size) const {
    return view(get_published_slot(writer, 0), 0, size);
  }
  // Copies to `target_offset` in the packed form of `target`.
  void read(const PublishedSlot& published, Bytes offset, const Buffer& target, Bytes target_offset,
            Bytes size) const {
    if (published.is_exported() &&
        try_read_by_cma(published, offset, target, target_offset, size)) {
      return;
    }
    unpack_fragment(target, target_offset, {view(published, offset, size), size}, get_store_mode());
  }

  // Call after reading the `size` bytes that each of `sources` has published in `step`.
  void finish_reading(RankRange sources, Bytes size, Step step) {
    if (sources.size() == this->size()) mark_earlier_calls_finished();
    const int peer = 1 - local_rank_;
    if (!layout_.has_pair_buffers || !sources.contains(peer)) return;
    if (const Bytes location = get_published_slot(peer, step).slot.location;
        is_in_pair_buffer(location)) {
      pair_buffers_.adopt_range(location - layout_.get_pair_buffers_offset(), size, step > 0);
    }
  }
  // Call when all ranks have published in this call, and so have finished the earlier ones.
  void mark_earlier_calls_finished() { tracker_.mark_reclaimed(sequencer_.get_call_base()); }
  // Promises that this rank reads no more data of the steps before `step`.
  void finish_steps_before(Step step) { publish_finished(sequencer_.to_sequence_number(step) - 1); }

  // Waiting.

  // Spins for about the transfer time of a few cache lines. Returns true if the flag is set.
  bool spin_until_flag_set(Step step) {
    return waiter_.spin_until_flag_set(is_oversubscribed_ ? get_oversubscribed_spin_count(step)
                                                          : tuning::spin_count);
  }

  // Throws if the flag will never be set, because of a mismatch or a failure.
  class FlagAwaiter {
   public:
    FlagAwaiter(ShmContext& context, const CollectiveCall& call) : context_(context), call_(call) {}

    bool await_ready() {
      if (context_.waiter_.is_flag_set()) return true;
      return (has_team_failed_ = call_.get_team().has_failed()) ||
             (context_.environment_.mismatch_detector.is_wait_long(wait_state_) &&
              context_.prepare_sleep(call_, wait_state_));
    }
    void await_suspend(Task::Handle waiter) { Task::suspend_on(waiter, *this); }
    void await_resume() const {
      if (has_team_failed_) [[unlikely]]
        call_.get_team().throw_failure();
      if (context_.failure_) throw *std::exchange(context_.failure_, {});
    }

   private:
    ShmContext& context_;
    const CollectiveCall& call_;
    WaitState wait_state_;
    bool has_team_failed_ = false;
  };

 private:
  bool is_slot_reusable(SequenceNumber sequence_number) {
    return tracker_.is_reusable(slots_.get_last_use(sequence_number), sequence_number);
  }
  bool is_in_pair_buffer(Bytes location) const {
    return location >= layout_.get_pair_buffers_offset() && location < Slot::exported_location;
  }
  std::byte* try_reserve_staging(Step step, Bytes size);
  void publish_slot(SequenceNumber sequence_number, std::uint32_t location) {
    slots_.publish(sequence_number, signature_hash_, location);
    if (read_observer_) [[unlikely]] {
      read_observer_->record_publication(&slots_.get_local_slot(sequence_number));
    }
    waiter_.notify_watchers();
  }
  void publish_finished(SequenceNumber sequence_number) {
    local_control_.finished.store(sequence_number, std::memory_order_release);
    waiter_.notify_watchers();
  }

  void record_read(const PublishedSlot& published, Bytes size) const {
    if (read_observer_) [[unlikely]] {
      read_observer_->record_read(members_[published.local_rank], size);
    }
  }
  const std::byte* view_exported_buffer(const PublishedSlot& published, Bytes offset,
                                        Bytes size) const;
  bool try_read_by_cma(const PublishedSlot& published, Bytes offset, const Buffer& target,
                       Bytes target_offset, Bytes size) const;

  int get_oversubscribed_spin_count(Step step);
  bool prepare_sleep(const CollectiveCall& call, WaitState& wait_state) noexcept;
  [[gnu::cold]] void throw_if_team_fails(os::Nanoseconds timeout) const;
  Error report_mismatch(int local_rank) const;
  [[noreturn, gnu::cold]] void throw_mismatch(int local_rank) const;

  Environment& environment_;
  std::byte* const memory_;
  const std::span<RankControl> controls_;
  const std::vector<shm::LocalPeer*> local_peers_;
  RankControl& local_control_;
  shm::LocalPeer& local_self_;
  std::byte* const staging_memory_;
  ReadObserver* const read_observer_;

  Team* team_ = nullptr;  // of the current call
  std::uint32_t signature_hash_ = 0;
  std::uint32_t reserved_location_ = 0;
  CallSequencer sequencer_;
  FlagWaiter waiter_;
  ReclaimTracker tracker_;
  BufferExporter exporter_;
  CallTuner tuner_;
  os::Nanoseconds start_time_ = 0;  // of the current call, if it is timed
  CallLog log_;
  SlotArray slots_;
  StagingAllocator staging_allocator_;
  PairBufferPool pair_buffers_;
  std::optional<Error> failure_;
};

}  // namespace dunlin::coll
