// An operation is sent as self-contained fragments, so the target keeps no state for it and
// processes one fragment while the origin writes the next. A large put or get sends only its
// address that way, and its data as a point-to-point message, which both cores copy.
//
// A packet requests an acknowledgment if none is outstanding. One operation and a flush therefore
// cost one round trip, and a stream of operations one acknowledgment per round-trip time.
#include "rma/path/am_origin.hpp"

#include "rma/window/window_table.hpp"

#include <algorithm>
#include <array>

#include "base/counters.hpp"
#include "datatype/blocks.hpp"
#include "memory/unpack_fragment.hpp"
#include "rma/completion.hpp"
#include "rma/path/am_bulk.hpp"
#include "rma/path/shm.hpp"
#include "rma/tuning.hpp"
#include "rma/window/region_lookup.hpp"
#include "transport/capabilities.hpp"

namespace dunlin::rma {
namespace {

Counter active_message_counter(
    "rma_messages", "One-sided operations executed by their target through active messages");

Bytes get_charged_bytes(const PendingFetch& fetch) { return fetch.size + cache_line_bytes; }

// Hold the VCI lock from this call until the operation's packet is sent.
[[gnu::noinline]] void send_layout(Target& target, const Datatype& type) {
  if (target.layout_sent.get() == &type) return;
  const std::vector<std::byte> bytes = serialize_type(type);
  std::span<const std::byte> remainder = bytes;
  for (; remainder.size() > tuning::max_fragment_bytes;
       remainder = remainder.subspan(tuning::max_fragment_bytes)) {
    send_packet(target, make_header(target, PacketKind::layout),
                remainder.first(tuning::max_fragment_bytes));
  }
  send_packet(target, make_header(target, PacketKind::layout_end), remainder);
  target.layout_sent = type;
}

struct ExtendedHeader {
  Header header;
  Extent extent;

  void send(Target& to, std::span<const std::byte> operands,
            Delivery delivery = Delivery::immediate) const {
    const auto bytes = as_byte_span(*this).first(header.is_extended ? sizeof *this : sizeof header);
    to.window.vci.send_active_message(to.proc, ActiveMessageId::rma, bytes, operands, delivery);
  }
};

// Builds the header for the packed range [offset, offset + size) of `operation`, and assigns its
// sequence number. Hold the VCI lock.
ExtendedHeader make_operation_header(Target& target, PacketKind kind, const RmaOperation& operation,
                                     Bytes offset, Bytes size) {
  ExtendedHeader extended_header{make_header(target, kind), {operation.target.count, offset, size}};
  Header& header = extended_header.header;
  header.is_noncontiguous = !operation.target.is_contiguous();
  header.is_extended = header.is_noncontiguous || size > tuning::max_fragment_bytes;
  header.address = operation.get_address() + (header.is_noncontiguous ? 0 : offset);
  header.size = header.is_extended ? 0 : size;
  header.opcode = operation.opcode;
  header.op = operation.op;
  if (operation.is_atomic()) header.element_type = operation.element_type->get_id();
  if (header.is_noncontiguous) send_layout(target, *operation.target.type);

  header.sequence_number = ++target.last_sent;
  const bool may_precede_flush =
      offset + size == operation.size && !target.window.epochs.is_started;
  header.needs_ack = operation.has_result() ||
                     (may_precede_flush && target.last_acked == target.last_ack_requested);
  if (header.needs_ack) target.last_ack_requested = header.sequence_number;
  if (operation.is_atomic()) target.last_accumulate = header.sequence_number;
  mark_pending(target);
  return extended_header;
}

// Returns with the VCI lock held.
template <class Condition>
std::unique_lock<Vci> wait_for_capacity(Target& target, Condition is_within_limit) {
  Vci& vci = target.window.vci;
  const auto has_capacity = [&] { return is_within_limit() && !vci.is_congested(target.proc); };
  std::unique_lock lock(vci);
  if (!has_capacity()) {
    lock.unlock();
    wait_for_target(target, has_capacity);
    lock.lock();
  }
  return lock;
}

[[gnu::flatten]] void send_fragment(Target& target, const RmaOperation& operation, Bytes offset,
                                    Bytes size) {
  alignas(cache_line_bytes) std::array<std::byte, tuning::max_fragment_bytes> staging_buffer;
  std::span<const std::byte> operands;
  if (operation.opcode == RmaOpcode::compare_and_swap) {
    operands = {operation.origin.data(), 2 * size};
  } else if (operation.is_write() && operation.origin.is_contiguous()) {
    operands = {operation.origin.data() + offset, size};
  } else if (operation.is_write()) {
    pack(operation.origin, offset, {staging_buffer.data(), size});
    operands = {staging_buffer.data(), size};
  }
  const auto lock = wait_for_capacity(
      target, [&] { return target.pending_fetch_bytes < tuning::max_pending_fetch_bytes; });
  const ExtendedHeader extended_header =
      make_operation_header(target, PacketKind::operation, operation, offset, size);
  const bool can_wait_for_complete = target.window.epochs.is_started && !operation.has_result() &&
                                     size <= tuning::max_deferred_bytes;
  extended_header.send(target, operands,
                       can_wait_for_complete ? Delivery::deferrable : Delivery::immediate);
  if (!operation.has_result()) return;
  auto* fetch = new PendingFetch{.destination = operation.result,
                                 .type = *operation.result.type,
                                 .offset = offset,
                                 .size = size,
                                 .completion = operation.completion};
  target.pending_fetches.push_back(*fetch);
  target.pending_fetch_bytes += get_charged_bytes(*fetch);
  ++operation.completion->pending_count;
  if (has_any_failure()) target.window.vci.schedule_failure_check();
}

[[gnu::noinline]] void send_bulk_operation(Target& target, const RmaOperation& operation) {
  const auto lock = wait_for_capacity(
      target, [&] { return target.bulk_transfer_count < tuning::max_bulk_transfers; });
  const ExtendedHeader extended_header =
      make_operation_header(target, PacketKind::bulk, operation, 0, operation.size);
  extended_header.send(target, {});
  ++target.bulk_transfer_count;
  ++operation.completion->pending_count;
  if (operation.opcode == RmaOpcode::get) {
    const BulkCallback callback = [](Target& bulk_target, transport::Completion* completion) {
      --bulk_target.bulk_transfer_count;
      completion->finish_operation();
    };
    return receive_bulk(target, extended_header.header, operation.result, callback,
                        operation.completion);
  }
  ++target.remote_completion.pending_count;  // until `put_ack` arrives
  const BulkCallback callback = [](Target&, transport::Completion* completion) {
    completion->finish_operation();
  };
  send_bulk(target, extended_header.header, operation.origin, callback, operation.completion);
}

void update_polling_state(Target& target, bool from_progress_thread) {
  target.not_polling_interval = from_progress_thread ? std::clamp(2 * target.not_polling_interval,
                                                                  tuning::min_not_polling_interval,
                                                                  tuning::max_not_polling_interval)
                                                     : 0;
  target.not_polling_deadline =
      from_progress_thread ? os::get_monotonic_time() + target.not_polling_interval : 0;
}

transport::ChannelCapabilities get_channel_capabilities(const Target& target) {
  const std::scoped_lock lock(target.window.vci);
  return target.window.vci.get_capabilities(target.proc);
}

}  // namespace

// Without a pipeline, each packet costs a system call, so fragments that need no staging are as
// large as the channel allows.
Bytes get_max_fragment_bytes(const Target& target, const RmaOperation& operation) {
  if (operation.has_result() || !operation.origin.is_contiguous())
    return tuning::max_fragment_bytes;
  const transport::ChannelCapabilities capabilities = get_channel_capabilities(target);
  return capabilities.has_eager_pipeline ? tuning::max_fragment_bytes
                                         : capabilities.max_packet_bytes - sizeof(ExtendedHeader);
}

namespace {

[[gnu::noinline]] void send_large_operation(Target& target, const RmaOperation& operation) {
  Bytes fragment_bytes = get_max_fragment_bytes(target, operation);
  if (operation.is_atomic()) {
    fragment_bytes -= fragment_bytes % operation.element_type->size();
  } else {
    const bool is_pipelined = get_channel_capabilities(target).has_eager_pipeline;
    if (operation.size > (is_pipelined ? tuning::max_pipelined_bytes : fragment_bytes) ||
        operation.origin.is_on_device() || operation.result.is_on_device()) {
      return send_bulk_operation(target, operation);
    }
  }
  for (Bytes offset = 0; offset < operation.size; offset += fragment_bytes) {
    send_fragment(target, operation, offset, std::min(fragment_bytes, operation.size - offset));
  }
}

}  // namespace

void send_operation(Target& target, const RmaOperation& operation) {
  active_message_counter.add();
  if (operation.size > tuning::max_fragment_bytes) return send_large_operation(target, operation);
  send_fragment(target, operation, 0, operation.size);
}

// A constant opcode and byte buffers let the compiler drop most of `send_fragment`.
template <RmaOpcode Opcode>
[[gnu::flatten]] bool try_send_contiguous(Target& target, Aint displacement,
                                          const ContiguousOperation& arguments) {
  const auto [operands, result, size, op, element_type] = arguments;
  RmaOperation operation{.opcode = Opcode,
                         .size = size,
                         .origin = make_byte_buffer(operands, size),
                         .result = make_byte_buffer(result, size),
                         .op = op,
                         .element_type = element_type,
                         .completion = &target.local_completion};
  Aint address = 0;
  if (!target.local_peer || !target.is_accessible() || target.uses_nic_atomics || size == 0 ||
      size > tuning::max_fragment_bytes || displacement < 0 ||
      __builtin_mul_overflow(displacement, target.descriptor.disp_unit, &address) ||
      __builtin_add_overflow(address, target.descriptor.memory.address, &address)) {
    return false;
  }
  {
    const std::scoped_lock lock(target.window.vci);
    const Region& region = target.last_region;
    if (!is_last_region_current(target) || !region.contains(address, size) || region.mapped ||
        region.is_on_device || !(operation.is_atomic() || is_polling(target))) {
      return false;
    }
  }
  operation.is_write() ? StoreOrder::record_store() : StoreOrder::fence_before_read();
  operation.target = make_byte_buffer(reinterpret_cast<void*>(address), size);
  active_message_counter.add();
  send_fragment(target, operation, 0, size);
  return true;
}

template bool try_send_contiguous<RmaOpcode::put>(Target&, Aint, const ContiguousOperation&);
template bool try_send_contiguous<RmaOpcode::get>(Target&, Aint, const ContiguousOperation&);
template bool try_send_contiguous<RmaOpcode::accumulate>(Target&, Aint, const ContiguousOperation&);
template bool try_send_contiguous<RmaOpcode::get_accumulate>(Target&, Aint,
                                                             const ContiguousOperation&);

// Each fragment waits for the device, which a point-to-point message does only once.
[[gnu::noinline]] void send_device_operation(Target& target, const RmaOperation& operation) {
  {
    const std::scoped_lock lock(target.window.vci);
    target.window.record_path(PathReason::device_memory);
  }
  if (operation.is_atomic() || operation.size <= tuning::max_fragment_bytes)
    return send_operation(target, operation);
  active_message_counter.add();
  send_bulk_operation(target, operation);
}

void handle_ack(Target& target, const Header& header, std::span<const std::byte> results) {
  target.last_acked = header.sequence_number;
  if (target.local_peer) update_polling_state(target, header.from_progress_thread);
  if (header.kind != PacketKind::results || target.pending_fetches.empty()) return;
  const std::unique_ptr<PendingFetch> fetch(target.pending_fetches.pop_front());
  if (results.size() == fetch->size) unpack_fragment(fetch->destination, fetch->offset, results);
  target.pending_fetch_bytes -= get_charged_bytes(*fetch);
  fetch->completion->finish_operation();
}

void WindowTable::handle_failures(Vci& vci) {
  for (const Proc proc : vci.get_runtime().get_failure_state().list_failed_processes()) {
    for (const auto& [context, window] : windows_) {
      Target* target = window->find_target(window->comm->get_members().find_rank(proc));
      while (target && !target->pending_fetches.empty()) {
        const std::unique_ptr<PendingFetch> fetch(target->pending_fetches.pop_front());
        fetch->completion->status = transport::CompletionStatus::peer_failed;
        fetch->completion->finish_operation();
      }
    }
  }
}

}  // namespace dunlin::rma
