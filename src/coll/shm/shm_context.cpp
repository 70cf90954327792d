#include "coll/shm/shm_context.hpp"

#include <sched.h>

namespace dunlin::coll {
namespace {

std::vector<shm::LocalPeer*> find_local_peers(NodeTopology& topology, const RankMap& members) {
  std::vector<shm::LocalPeer*> peers(members.size());
  for (Rank rank = 0; rank < members.size(); ++rank) {
    peers[rank] = &topology.get_local_peer(members[rank]);
  }
  return peers;
}

}  // namespace

ShmContext::ShmContext(Environment& environment, std::byte* memory, const ShmShape& shape)
    : ShmShape(shape),
      environment_(environment),
      memory_(memory),
      controls_(ShmLayout::get_controls(memory), size()),
      local_peers_(find_local_peers(environment.topology, members_)),
      local_control_(controls_[local_rank_]),
      local_self_(*local_peers_[local_rank_]),
      staging_memory_(memory + layout_.get_control_bytes()),
      read_observer_(environment.read_observer),
      waiter_(controls_, local_peers_, local_rank_),
      tracker_(controls_, local_rank_, waiter_),
      exporter_(environment, *this, controls_, local_peers_, sequencer_),
      tuner_(ShmLayout::get_header(memory), size(), is_oversubscribed_,
             local_rank_ == 0 && environment.copy_tuning.is_tuning_enabled()),
      log_(local_control_),
      slots_(layout_.get_slots(memory), layout_.slot_count, local_rank_),
      staging_allocator_(layout_, local_rank_, is_oversubscribed_, tracker_),
      pair_buffers_(layout_.has_pair_buffers ? PairBufferPool(local_rank_) : PairBufferPool()) {}

ShmContext::~ShmContext() {
  ShmLayout::get_header(memory_).departed_count.fetch_add(1, std::memory_order_release);
}

std::byte* ShmContext::try_reserve_staging(Step step, Bytes size) {
  if (const std::optional<Bytes> offset = pair_buffers_.try_allocate(size, step > 0)) {
    reserved_location_ = layout_.get_pair_buffers_offset() + *offset;
    return staging_memory_ + reserved_location_;
  }
  const std::optional<Bytes> offset =
      staging_allocator_.try_allocate(sequencer_.to_sequence_number(step), size, step == 0);
  if (!offset) return nullptr;
  reserved_location_ = *offset;
  return staging_memory_ + *offset;
}

bool ShmContext::export_buffer(Step step, const Slot::ExportedBuffer& buffer) {
  const SequenceNumber sequence_number = sequencer_.to_sequence_number(step);
  if (!is_slot_reusable(sequence_number)) return false;
  slots_.get_local_slot(sequence_number).exported_buffer = buffer;
  exporter_.open_export();
  publish_slot(sequence_number, Slot::exported_location);
  return true;
}

const std::byte* ShmContext::view_exported_buffer(const PublishedSlot& published, Bytes offset,
                                                  Bytes size) const {
  if (!exporter_.try_begin_import(published.local_rank)) throw_mismatch(published.local_rank);
  try {
    return exporter_.view(published.local_rank, published.slot.exported_buffer, offset, size);
  } catch (const Error&) {
    // A process loses its memory a moment before its termination is reported.
    if (get_config().is_fault_tolerant) throw_if_team_fails(tuning::termination_report_timeout);
    throw;
  }
}

// Returns false if the buffer can be mapped, or if CMA cannot write to `target`.
bool ShmContext::try_read_by_cma(const PublishedSlot& published, Bytes offset, const Buffer& target,
                                 Bytes target_offset, Bytes size) const {
  const int owner = published.local_rank;
  if (!exporter_.try_begin_import(owner)) throw_mismatch(owner);
  if (exporter_.try_map(owner, published.slot.exported_buffer)) return false;
  record_read(published, size);
  return exporter_.try_read(owner, published.slot.exported_buffer, offset, target, target_offset,
                            size);
}

// Yielding helps only if an awaited rank needs this CPU, so spin if all other ranks on it have
// published. That cannot be known if the node has ranks outside the team.
int ShmContext::get_oversubscribed_spin_count(Step step) {
  if (!waiter_.is_awaiting_slot() || size() > tuning::max_oversubscribed_spin_ranks ||
      size() != local_self_.get_segment().get_rank_count()) {
    return 0;
  }
  const int cpu = sched_getcpu();
  if (local_control_.cpu.load(std::memory_order_relaxed) != cpu) {
    local_control_.cpu.store(cpu, std::memory_order_relaxed);
  }
  const SequenceNumber sequence_number = sequencer_.to_sequence_number(step);
  for (int rank = 0; rank < size(); ++rank) {
    if (rank != local_rank_ && controls_[rank].cpu.load(std::memory_order_relaxed) == cpu &&
        slots_.get_slot(rank, sequence_number).sequence_number.load(std::memory_order_relaxed) !=
            sequence_number) {
      return 0;
    }
  }
  return tuning::oversubscribed_spins_per_rank * size();
}

// Registers this rank for a wakeup by the awaited rank, then compares that rank's call log with
// `call`. Returns true if the awaited flag is set, or if a mismatch was stored in `failure_`.
bool ShmContext::prepare_sleep(const CollectiveCall& call, WaitState& wait_state) noexcept {
  waiter_.register_watcher();
  const int awaited_rank = waiter_.get_awaited_rank();
  const RankControl& control = controls_[awaited_rank];
  const bool has_left_call =
      has_reached(control.finished.load(std::memory_order_acquire), sequencer_.get_last_step());
  if (waiter_.is_flag_set()) return true;
  if (control.has_team_failed.load()) return false;  // this rank is about to learn why
  const CallLogSnapshot snapshot = CallLog::find_call(control, sequencer_.get_call_id());
  if (has_left_call || (snapshot.call != 0 && !snapshot.signature.matches(call.get_signature()))) {
    failure_ = report_mismatch(awaited_rank);
  } else if (const auto code = environment_.mismatch_detector.find_mismatch(
                 call, members_[awaited_rank], wait_state)) {
    failure_ = call.report_mismatch(any_source, *code);
  }
  return failure_.has_value();
}

// Also sends abort notifications: ranks on other nodes, and ranks whose call selected a
// point-to-point algorithm, cannot see this rank leave the call.
Error ShmContext::report_mismatch(int local_rank) const {
  const CallLogSnapshot local = CallLog::find_call(local_control_, sequencer_.get_call_id());
  const CallLogSnapshot remote =
      CallLog::find_call(controls_[local_rank], sequencer_.get_call_id());
  const Rank rank = team_->get_members().find_rank(members_[local_rank]);
  const CollectiveCall call(*team_, local.signature, sequencer_.get_call_number());
  if (remote.signature.matches(local.signature)) {
    return call.abort_collective(
        {ErrorClass::other, format_text("rank {} of the communicator left {} with an error", rank,
                                        remote.signature.describe(remote.name.data()))});
  }
  return call.abort_collective(
      make_mismatch_error({team_->get_rank(), local.signature, local.name.data()},
                          {rank, remote.signature, remote.name.data()}),
      remote.call != 0 ? remote.signature.get_code() : 0);
}

void ShmContext::throw_if_team_fails(os::Nanoseconds timeout) const {
  const os::Nanoseconds start_time = os::get_monotonic_time();
  environment_.transport.wait_until(team_->get_vci(), [&] {
    return team_->has_failed() || os::get_monotonic_time() - start_time > timeout;
  });
  team_->throw_if_failed();
}

void ShmContext::throw_mismatch(int local_rank) const {
  if (controls_[local_rank].has_team_failed.load()) throw_if_team_fails(INT64_MAX);
  throw report_mismatch(local_rank);
}

}  // namespace dunlin::coll
