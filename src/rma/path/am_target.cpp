// The target side of the active-message path. It runs on whichever thread makes progress.

#include <algorithm>
#include <array>

#include "base/copy.hpp"
#include "datatype/blocks.hpp"
#include "device/detection.hpp"
#include "memory/tuned_copy.hpp"
#include "rma/path/am_bulk.hpp"
#include "rma/path/am_origin.hpp"
#include "rma/path/shm_accumulate.hpp"
#include "rma/sync/lock_protocol.hpp"
#include "rma/tuning.hpp"
#include "rma/window/region_lookup.hpp"
#include "rma/window/window_table.hpp"

namespace dunlin::rma {
namespace {

using Payload = std::span<const std::byte>;

template <class T>
bool try_read(Payload& payload, T& value) {
  if (payload.size() < sizeof value) return false;
  std::memcpy(&value, payload.data(), sizeof value);
  payload = payload.subspan(sizeof value);
  return true;
}

void send_reply(Target& origin, const Header& request_header, PacketKind kind,
                Payload payload = {}) {
  Header header = make_header(origin, kind);
  header.sequence_number = request_header.sequence_number;
  header.from_progress_thread = is_progress_thread;
  send_packet(origin, header, payload);
}

bool is_exposed(Target& self, Aint address, Bytes size) {
  for (;;) {
    const Region& region = find_local_region(self, address);
    if (region.contains(address, size)) return true;
    if (!region.size) return false;
    const Bytes bytes_in_region = region.base + region.size - address;
    address += bytes_in_region;
    size -= bytes_in_region;
  }
}

// The origin has checked the range, but the program may have detached the memory since.
bool is_exposed(Target& self, const Buffer& buffer, Bytes offset, Bytes size) {
  const auto base = reinterpret_cast<Aint>(buffer.base);
  if (buffer.type == &Datatype::get_byte_type()) return is_exposed(self, base, size);
  if (offset > buffer.size() || size > buffer.size() - offset) return false;
  const Block span = compute_footprint(*buffer.type, buffer.count);
  if (is_exposed(self, base + span.offset, span.size)) return true;
  bool exposed = true;
  for_each_block(*buffer.type, offset, size, [&](const Block& block) {
    exposed = exposed && is_exposed(self, base + block.offset, block.size);
  });
  return exposed;
}

// The local memory that a packet addresses.
struct TargetBuffer {
  Buffer buffer;
  Bytes offset = 0;
  Bytes size = 0;
};

// If the range is outside the window, sends `range_error` and returns an empty buffer.
TargetBuffer read_target_buffer(Target& origin, const Header& header, Payload& payload) {
  Extent extent{header.size, 0, header.size};
  const bool is_complete = !header.is_extended || try_read(payload, extent);
  TargetBuffer target_buffer{make_byte_buffer(reinterpret_cast<void*>(header.address), extent.size),
                             0, extent.size};
  if (header.is_noncontiguous) {
    target_buffer.buffer = {target_buffer.buffer.base, extent.count, origin.layout_received.get()};
    target_buffer.offset = extent.offset;
  }
  if (is_complete && target_buffer.buffer.type &&
      is_exposed(origin.window.get_self(), target_buffer.buffer, target_buffer.offset,
                 target_buffer.size)) {
    // An origin splits an operation whose range has memory of several kinds.
    if (device::is_device_pointer(target_buffer.buffer.data()))
      target_buffer.buffer.memory_kind = MemoryKind::device;
    return target_buffer;
  }
  send_packet(origin, PacketKind::range_error);
  return {};
}

bool is_well_formed(const Header& header, const RmaOperation& operation, Payload operands) {
  const Bytes operand_count =
      operation.opcode == RmaOpcode::compare_and_swap ? 2 : operation.is_write();
  return operation.size > 0 &&
         (operation.size <= tuning::max_fragment_bytes || !operation.has_result()) &&
         operands.size() == operand_count * operation.size &&
         (!operation.is_atomic() ||
          (header.op != OpId::null && header.op <= OpId::no_op &&
           header.element_type != TypeId::null &&
           static_cast<std::uint32_t>(header.element_type) < type_id_count));
}

// A contiguous put or get in the host region that was accessed last.
bool try_handle_contiguous(Target& origin, const Header& header, Payload payload) {
  const Target& self = origin.window.get_self();
  auto* const memory = reinterpret_cast<std::byte*>(header.address);
  const bool is_put = header.opcode == RmaOpcode::put;
  if (header.is_extended || header.is_noncontiguous || header.opcode > RmaOpcode::get ||
      payload.size() != (is_put ? header.size : 0) || header.size > tuning::max_fragment_bytes ||
      !self.last_region.contains(header.address, header.size) ||
      device::is_device_pointer(memory) || !is_last_region_current(self)) {
    return false;
  }
  if (is_put) copy_to_local(memory, payload.data(), header.size);
  if (!is_put || header.needs_ack) {
    send_reply(origin, header, is_put ? PacketKind::ack : PacketKind::results,
               {memory, is_put ? 0U : header.size});
  }
  return true;
}

[[gnu::flatten, gnu::noinline]] void handle_operation(Target& origin, const Header& header,
                                                      Payload payload) {
  const TargetBuffer target_buffer = read_target_buffer(origin, header, payload);
  RmaOperation operation{.opcode = header.opcode,
                         .size = target_buffer.size,
                         .target = target_buffer.buffer,
                         .origin = make_byte_buffer(payload.data(), payload.size()),
                         .op = header.op};
  alignas(cache_line_bytes) std::array<std::byte, tuning::max_fragment_bytes> staging_buffer;
  Payload results(staging_buffer.data(), std::min(target_buffer.size, tuning::max_fragment_bytes));
  const bool is_plain = !header.is_noncontiguous && !target_buffer.buffer.is_on_device();
  if (!is_well_formed(header, operation, payload)) {
    results = {};
  } else if (operation.opcode == RmaOpcode::put && is_plain) {
    copy_to_local(target_buffer.buffer.base, payload.data(), target_buffer.size);
  } else if (operation.opcode == RmaOpcode::put) {
    unpack(target_buffer.buffer, target_buffer.offset, payload);
  } else if (operation.opcode == RmaOpcode::get && is_plain) {
    results = {target_buffer.buffer.base, target_buffer.size};
  } else if (operation.opcode == RmaOpcode::get) {
    pack(target_buffer.buffer, target_buffer.offset, {staging_buffer.data(), target_buffer.size});
  } else {
    operation.element_type = &Datatype::get_named(header.element_type);
    operation.result = make_byte_buffer(staging_buffer.data(), target_buffer.size);
    accumulate_locally(origin.window.get_self(), operation, target_buffer.offset);
  }
  if (operation.has_result()) return send_reply(origin, header, PacketKind::results, results);
  if (header.needs_ack) send_reply(origin, header, PacketKind::ack);
}

void handle_bulk(Target& origin, const Header& header, Payload payload) {
  const Buffer buffer = read_target_buffer(origin, header, payload).buffer;
  if (header.opcode == RmaOpcode::get) {
    send_bulk(origin, header, buffer, [](Target&, transport::Completion*) {});
  } else {
    receive_bulk(origin, header, buffer, [](Target& sender, transport::Completion*) {
      send_packet(sender, PacketKind::put_ack);
    });
  }
  if (header.needs_ack) send_reply(origin, header, PacketKind::ack);
}

void handle_layout(Target& origin, Payload fragment, bool is_last) {
  origin.layout_bytes.insert(origin.layout_bytes.end(), fragment.begin(), fragment.end());
  if (is_last) origin.layout_received = deserialize_type(std::exchange(origin.layout_bytes, {}));
}

void handle_lookup(Target& origin, const Header& header) {
  Attachments* attachments = origin.window.attachments.get();
  const Region region =
      attachments ? attachments->export_region(header.address, origin.rank) : Region{};
  send_reply(origin, header, PacketKind::region, as_byte_span(region));
}

void handle_region(Target& owner, const Header& header, Payload payload) {
  if (Region region; try_read(payload, region)) cache_region(owner, region);
  handle_ack(owner, header, {});
}

void dispatch_packet(Target& source, const Header& header, Payload payload) {
  WindowState& window = source.window;
  switch (header.kind) {
    case PacketKind::operation:
      if (!try_handle_contiguous(source, header, payload))
        handle_operation(source, header, payload);
      return;
    case PacketKind::bulk:
      return handle_bulk(source, header, payload);
    case PacketKind::flush:
      return send_reply(source, header, PacketKind::ack);
    case PacketKind::lookup:
      return handle_lookup(source, header);
    case PacketKind::ack:
    case PacketKind::results:
      return handle_ack(source, header, payload);
    case PacketKind::region:
      return handle_region(source, header, payload);
    case PacketKind::put_ack:
      --source.bulk_transfer_count;
      return source.remote_completion.finish_operation();
    case PacketKind::range_error:
      window.range_error_rank = source.rank;
      return;
    case PacketKind::layout:
    case PacketKind::layout_end:
      return handle_layout(source, payload, header.kind == PacketKind::layout_end);
    case PacketKind::lock:
      return handle_lock_request(source, header.mode);
    case PacketKind::lock_granted:
      source.is_lock_granted = true;
      return;
    case PacketKind::unlock:
      return handle_unlock_request(source, header.mode);
    case PacketKind::post:
      ++source.post_count;
      return;
    case PacketKind::complete:
      ++window.epochs.completion_count;
      return;
    case PacketKind::revoke:
      evict_region(source, header.address);
      return send_packet(source, PacketKind::revoke_ack);
    case PacketKind::revoke_ack:
      ++source.revoke_ack_count;
      return;
  }
}

}  // namespace

void WindowTable::handle_active_message(Vci& /*vci*/, Proc source,
                                        std::span<const std::byte> packet) {
  Header header{};
  if (!try_read(packet, header)) return;
  if (Target* peer = find_source(header.window, source)) dispatch_packet(*peer, header, packet);
}

}  // namespace dunlin::rma
