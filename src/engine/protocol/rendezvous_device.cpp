// The single-copy method between two device buffers: one end maps the other's by IPC, and copies
// the message with one operation, whatever the two datatypes.
//
// The receiver does that, unless both use the same GPU. Processes take turns on a GPU, and a turn
// costs more than most copies, so there the lower process copies in both directions. If that is the
// sender and it is computing, the receiver claims the copy after a timeout. After any failure the
// transfer restarts as a pipelined copy, which reports an error that persists.

#include "engine/protocol/rendezvous.hpp"
#include "engine/runtime.hpp"

namespace dunlin {

static_assert(sizeof(packet::DeviceRts) != sizeof(packet::SingleCopyRts) &&
              sizeof(packet::DeviceCts) != sizeof(packet::SingleCopyCts));

bool RendezvousProtocol::try_send_device_rts(RendezvousState& state, const packet::Rts& rts) {
  const packet::DeviceRts packet{
      rts, {prepare_chunk_counter(), *state.request.get_staging()->exported_view}};
  if (!state.connection.channel.try_send_packet(packet::rts, as_byte_span(packet))) return false;
  take_chunk_counter(state);
  return true;
}

void RendezvousProtocol::accept_device_copy(RendezvousState& state,
                                            const packet::DeviceSource& source) {
  if (!state.request.buffer.is_on_device()) return request_pipelined_copy(state);
  const DeviceStaging& staging = DeviceStager::open_staging(state.request);
  if (staging.error) return request_pipelined_copy(state);
  open_chunk_counter(state, source.counter);
  state.peer_view = std::make_unique<device::ExportedView>(source.view);

  std::optional<device::ExportedView> destination;
  if (source.view.device_uuid == staging.context->get_device_uuid() &&
      state.connection.peer < runtime_.get_self()) {
    try {
      destination = staging.context->ipc_cache.try_export(state.request.buffer);
    } catch (const Error&) {  // the copy fails again, and reports it
    }
  }
  if (!destination) return start_device_copy(state);
  state.start_time = os::get_monotonic_time() + engine_tuning::delegated_copy_timeout;
  state.move_to(&fallbacks_);
  connections_.send_packet(state.connection, packet::cts,
                           as_byte_span(packet::DeviceCts{make_cts(state), *destination}));
}

void RendezvousProtocol::handle_device_cts(RendezvousState& state,
                                           const device::ExportedView& destination) {
  state.peer_view = std::make_unique<device::ExportedView>(destination);
  start_device_copy(state);
}

void RendezvousProtocol::start_device_copy(RendezvousState& state) {
  state.move_to(nullptr);
  const bool is_receiver = state.request.kind == Request::Kind::receive;
  const DeviceStaging& staging = *state.request.get_staging();
  std::optional<device::ImportedView> peer;
  device::Queue* queue = nullptr;
  try {
    queue = &stager_.get_queue(*staging.context);
    peer = staging.context->ipc_cache.try_import(*state.peer_view);
  } catch (const Error&) {  // as for a mapping that is refused
  }
  if (!peer && !is_receiver) return;
  if (!state.chunk_counter->try_claim_chunk(SharedChunkCounter::End::front, state.generation, 1))
    return;
  if (!peer) return request_pipelined_copy(state);

  queue->add_copy(is_receiver ? peer->view : staging.view, 0,
                  is_receiver ? staging.view : peer->view, 0, state.size);
  state.is_operation_in_flight = true;
  queue->add_callback(
      [this, &state, is_receiver, mapping = std::move(peer->mapping)](const Error* error) {
        state.is_operation_in_flight = false;
        if (state.connection.failure) return fail_transfer(state.request);
        if (!error) return finish_transfer(state);
        is_receiver ? request_pipelined_copy(state) : start_pipelined_copy(state);
      });
}

}  // namespace dunlin
