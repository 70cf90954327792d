// The single-copy method: both ends claim chunks from a SharedChunkCounter, and copy them between
// the two buffers through a mapping or by CMA. The receiver's CopyMethodTuner may ask for a
// pipelined copy instead; if no fragment then arrives in time, the receiver pulls the message after
// all. If the kernel refuses a chunk, the transfer restarts as a pipelined copy.

#include <algorithm>
#include <bit>

#include "engine/protocol/rendezvous.hpp"
#include "engine/runtime.hpp"

namespace dunlin {
namespace {

static_assert(sizeof(packet::SingleCopyRts) <= transport::first_line_bytes);

shm::LocalPeer& get_local_peer(const Connection& connection) {
  return connection.channel.get_shm().get_local_peer();
}

}  // namespace

// When oversubscribed, a CTS would take too long to arrive.
void RendezvousProtocol::query_single_copy_state(Connection& connection, const ConstBuffer& data,
                                                 SendParameters& parameters) const {
  const Bytes size = parameters.size;
  if (!connection.get_capabilities().has_single_copy || !is_addressable(parameters) ||
      size <= transport::guaranteed_eager_bytes || size > transport::max_eager_bytes) {
    return;
  }
  parameters.is_in_shared_heap =
      runtime_.get_user_heap().get_memory_handle(data.data(), size).get_type() ==
      MemoryHandle::Type::shared_heap;
  if (!CopyMethodTuner::is_single_copy_allowed()) return;
  parameters.should_defer_ring_creation =
      is_large_node_ && !connection.channel.get_shm().has_outgoing_ring();
  parameters.has_rendezvous_budget = connection.rendezvous.budget.has_budget(size) &&
                                     !is_oversubscribed_ &&
                                     get_local_peer(connection).is_cma_allowed();
}

packet::ChunkCounterId RendezvousProtocol::prepare_chunk_counter() {
  shm::Heap& heap = runtime_.get_heap();
  if (free_counters_.empty()) {
    constexpr int batch_count = 32;
    auto* counters = new (heap.allocate(batch_count * sizeof(SharedChunkCounter)))
        SharedChunkCounter[batch_count];
    for (int i = 0; i < batch_count; ++i) free_counters_.push_back(counters + i);
  }
  return {free_counters_.back()->get_generation(), heap.get_shared_offset(free_counters_.back())};
}

void RendezvousProtocol::take_chunk_counter(RendezvousState& state) {
  state.chunk_counter = free_counters_.back();
  state.generation = state.chunk_counter->get_generation();
  free_counters_.pop_back();
}

void RendezvousProtocol::open_chunk_counter(RendezvousState& state,
                                            packet::ChunkCounterId counter) {
  state.chunk_counter = reinterpret_cast<SharedChunkCounter*>(
      get_local_peer(state.connection).get_segment().resolve(counter.offset));
  state.generation = counter.generation;
}

bool RendezvousProtocol::try_send_single_copy_rts(RendezvousState& state, packet::Kind kind,
                                                  const packet::Rts& rts) {
  const MemoryHandle memory =
      runtime_.get_user_heap().get_memory_handle(state.request.buffer.data(), rts.size);
  const packet::SingleCopyRts packet{
      rts,
      {prepare_chunk_counter(), std::bit_cast<decltype(packet::SingleCopySource::memory)>(memory)}};
  if (!state.connection.channel.try_send_packet(kind, as_byte_span(packet))) return false;
  take_chunk_counter(state);
  return true;
}

// With no receive posted, the data is copied at once, so that the send completes like an eager one.
void RendezvousProtocol::handle_rts_buffered(Connection& connection, ByteSpan packet) {
  const auto [rts, source] = transport::read_header<packet::SingleCopyRts>(packet, connection.peer);
  const Bytes size = rts.size;
  const packet::MatchHeader header = rts.match_header;
  if (!connection.get_capabilities().has_single_copy || size > transport::max_eager_bytes) {
    fail(ErrorClass::intern,
         "protocol error: buffered RTS from process {} has size {}; expected a local peer and at "
         "most max_eager_bytes ({})",
         to_index(connection.peer), size, transport::max_eager_bytes);
  }
  if (Request* receive = matcher_.match_message(connection, header, size)) {
    flow_control_.return_credits(connection, header.context, size);
    return accept_rts(connection, packet, *receive, true);
  }
  auto& message = UnexpectedMessage::create(UnexpectedMessage::Protocol::eager, size);
  if (!get_local_peer(connection)
           .read_memory(message.get_body(), std::bit_cast<MemoryHandle>(source.memory), size)) {
    message.destroy();
    FlowControl::refund_credits(connection, header.context, size);
    return enqueue_rts(connection, packet);
  }
  matcher_.enqueue_unexpected(message, connection, header, size);
  connections_.send_packet(connection, packet::send_ack, as_byte_span(packet::RequestId{rts.send}));
}

void RendezvousProtocol::accept_single_copy(RendezvousState& state,
                                            const packet::SingleCopySource& source) {
  Connection& connection = state.connection;
  shm::LocalPeer& sender = get_local_peer(connection);
  const auto memory = std::bit_cast<MemoryHandle>(source.memory);
  if (!CopyMethodTuner::is_single_copy_allowed() ||
      !sender.is_single_copy_possible(memory, state.size)) {
    return request_pipelined_copy(state);
  }
  open_chunk_counter(state, source.counter);
  state.peer_memory = memory;
  state.is_mapped = sender.try_map(memory, state.size) != nullptr;

  std::unique_ptr<CopyMethodTuner>& tuner = connection.rendezvous.tuner;
  if (!tuner) tuner = std::make_unique<CopyMethodTuner>();
  const std::optional<CopyMethod> forced_method = CopyMethodTuner::get_forced_method();
  const bool avoids_ring = is_large_node_ && !connection.channel.get_shm().has_incoming_ring();
  // A progress thread's timing would mislead the tuner, and a waiting sender can share its copy.
  const bool is_measured = !forced_method && !avoids_ring && !is_progress_thread &&
                           !(is_oversubscribed_ && state.is_mapped);
  state.method =
      is_measured ? tuner->select_method(state.size, state.is_mapped) : CopyMethod::single_copy;
  state.start_time = is_measured ? os::get_monotonic_time() : 0;
  state.move_to(state.method == CopyMethod::single_copy ? &pulls_ : &fallbacks_);

  packet::SingleCopyDestination destination{
      runtime_.get_user_heap().get_memory_handle(state.request.buffer.data(), state.size),
      state.method == CopyMethod::single_copy};
  const std::optional<CopyMethod> best_method =
      forced_method ? forced_method : tuner->get_best_method(state.size);
  if (!state.is_mapped && !avoids_ring && best_method != CopyMethod::pipelined) {
    destination.rendezvous_budget =
        best_method ? UINT16_MAX : engine_tuning::calibration_rendezvous_count;
  }
  connections_.send_packet(connection, packet::cts,
                           as_byte_span(packet::SingleCopyCts{make_cts(state), destination}));
}

void RendezvousProtocol::handle_single_copy_cts(RendezvousState& state,
                                                const packet::SingleCopyDestination& destination) {
  if (const Bytes size = state.request.buffer.size(); size <= transport::max_eager_bytes) {
    state.connection.rendezvous.budget.set_budget(size, destination.rendezvous_budget);
  }
  // If the counter cannot be revoked, the receiver has timed out and started to pull.
  if (destination.memory.get_type() == MemoryHandle::Type::none ||
      (!destination.prefers_single_copy && state.chunk_counter->try_revoke())) {
    return start_pipelined_copy(state);
  }
  state.peer_memory = destination.memory;
  // The receiver can copy it all, and a progress thread may be taking time from a computation.
  const bool can_push =
      !is_progress_thread &&
      get_local_peer(state.connection).is_single_copy_possible(destination.memory, state.size);
  state.move_to(can_push ? &pushes_ : nullptr);
}

// Pulls come before pushes, since a pull leaves the data in the cache of the core that will use it.
bool RendezvousProtocol::advance_single_copy() {
  const os::Nanoseconds timeout = is_oversubscribed_
                                      ? engine_tuning::oversubscribed_pull_fallback_timeout
                                      : engine_tuning::pull_fallback_timeout;
  if (RendezvousState* oldest = fallbacks_.front();
      oldest && os::get_monotonic_time() - oldest->start_time > timeout) {
    oldest->peer_view ? start_device_copy(*oldest) : oldest->move_to(&pulls_);
  }
  if (!pulls_.empty()) {
    copy_chunks(*pulls_.front(), SharedChunkCounter::End::front);
  } else if (!pushes_.empty()) {
    copy_chunks(*pushes_.front(), SharedChunkCounter::End::back);
  } else {
    return false;
  }
  return true;
}

void RendezvousProtocol::copy_chunks(RendezvousState& state, SharedChunkCounter::End end) {
  state.move_to(nullptr);
  shm::LocalPeer& peer = get_local_peer(state.connection);
  const bool is_receiver = end == SharedChunkCounter::End::front;
  const Bytes chunk_bytes = SharedChunkCounter::get_chunk_size(state.size);
  const std::uint32_t chunk_count = divide_round_up(state.size, chunk_bytes);

  const os::Nanoseconds copy_start_time = is_oversubscribed_ ? os::get_monotonic_time() : 0;
  std::uint32_t claimed_count = 0;
  bool is_copied = true;
  bool is_interrupted = false;
  for (; !is_interrupted; ++claimed_count) {
    const auto chunk = state.chunk_counter->try_claim_chunk(end, state.generation, chunk_count);
    if (!chunk) break;
    is_interrupted = is_progress_thread &&
                     (claimed_count + 1) * chunk_bytes >= engine_tuning::max_background_copy_bytes;
    const Bytes offset = *chunk * chunk_bytes;
    const Bytes size = std::min(chunk_bytes, state.size - offset);
    std::byte* local_data = state.request.buffer.data() + offset;
    const MemoryHandle remote_data = state.peer_memory + offset;
    is_copied = is_copied && (is_receiver ? peer.read_memory(local_data, remote_data, size)
                                          : peer.write_memory(remote_data, local_data, size));
  }
  if (claimed_count == 0) return;
  if (state.method == CopyMethod::pipelined || is_progress_thread) state.start_time = 0;
  if (copy_start_time) {
    state.copy_duration =
        (os::get_monotonic_time() - copy_start_time) * chunk_count / claimed_count;
  }

  switch (state.chunk_counter->report_chunks(claimed_count, is_copied, chunk_count)) {
    case SharedChunkCounter::Outcome::unfinished:
      if (is_interrupted) state.move_to(is_receiver ? &pulls_ : &pushes_);
      return;
    case SharedChunkCounter::Outcome::copied:
      return finish_transfer(state);
    case SharedChunkCounter::Outcome::failed:
      return is_receiver ? request_pipelined_copy(state) : start_pipelined_copy(state);
  }
}

// Overlapping transfers share the elapsed time. When oversubscribed, elapsed time means little, and
// the cost of a transfer is the CPU time that it takes from all ranks.
void RendezvousProtocol::record_duration(const RendezvousState& state) {
  if (!state.start_time || state.peer_view || (is_oversubscribed_ && !state.copy_duration)) return;
  const os::Nanoseconds now = os::get_monotonic_time();
  const os::Nanoseconds duration = is_oversubscribed_
                                       ? state.copy_duration
                                       : now - std::max(state.start_time, last_transfer_end_time_);
  state.connection.rendezvous.tuner->record_transfer(state.size, state.is_mapped, state.method,
                                                     duration, now);
  last_transfer_end_time_ = now;
}

}  // namespace dunlin
