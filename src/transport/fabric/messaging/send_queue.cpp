#include "transport/fabric/messaging/send_queue.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/counters.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

Counter packet_count("network_packets", "Packets sent to other nodes");
Counter datagram_count("network_datagrams", "Sends that carried those packets");

}  // namespace

// An inject reports no completion. A socket provider may still hold the data afterwards, and a
// disconnected peer acknowledges nothing, so in both cases `is_drained` could not be determined.
ssize_t SendBuffer::try_post() {
  Rail& rail = *path->rail;
  Peer& peer = path->peer;
  const bool should_inject = size <= rail.get_info().tx_attr->inject_size &&
                             !peer.is_disconnected && !send_queue.rail_set_.is_disconnecting &&
                             !send_queue.rail_set_.get_context().provider.is_software;
  const bool is_probe = path->remaining_probe_count > 0 && !peer.is_disconnected &&
                        send_queue.rail_set_.get_context().provider.needs_connection_probe;
  ssize_t result = 0;
  if (should_inject) {
    result = fi_inject(rail.get_endpoint(), memory.data(), size, path->destination);
  } else if (is_remainder) {
    result = fi_tsend(
        rail.get_endpoint(), zcopy_data.data(), zcopy_data.size(), nullptr, path->destination,
        make_remainder_tag(*reinterpret_cast<const DatagramHeader*>(memory.data())), get_context());
  } else if (const std::optional<LocalBuffer> buffer = memory.begin_operation(rail); !buffer) {
    result = -FI_EAGAIN;
  } else if (is_probe || !zcopy_data.empty()) {
    result = post_gathered(*buffer, is_probe ? FI_DELIVERY_COMPLETE : FI_INJECT_COMPLETE);
    if (result == 0 && is_probe) path->probe_request = this;
  } else {
    result = fi_send(rail.get_endpoint(), buffer->data, size, buffer->descriptor, path->destination,
                     get_context());
  }
  if (result != 0) memory.end_operation();  // more packets may be appended
  if (result != 0) return result;
  if (peer.open_buffer == this) peer.open_buffer = nullptr;
  datagram_count.add();
  return should_inject ? injected : 0;
}

ssize_t SendBuffer::post_gathered(LocalBuffer buffer, std::uint64_t flags) {
  Rail& rail = *path->rail;
  const Bytes prefix_bytes = zcopy_data.empty() ? size : zcopy_offset;
  const std::array<iovec, 3> segments{
      {{buffer.data, prefix_bytes},
       {const_cast<std::byte*>(zcopy_data.data()), zcopy_data.size()},
       {buffer.data + prefix_bytes, size - prefix_bytes}}};
  std::array<void*, 3> descriptors{buffer.descriptor};
  const Bytes count = zcopy_data.empty() ? 1 : prefix_bytes == size ? 2 : 3;
  const fi_msg message{segments.data(),   descriptors.data(), count,
                       path->destination, get_context(),      0};
  return fi_sendmsg(rail.get_endpoint(), &message, FI_COMPLETION | flags);
}

void SendBuffer::handle_completion(Bytes /*received_bytes*/) {
  if (completion && path->peer.is_failed) {
    completion->status = transport::CompletionStatus::peer_failed;
  }
  if (completion) send_queue.completed_.push_back(std::exchange(completion, nullptr));
  memory.end_operation();
  zcopy_data = {};
  is_remainder = false;
  Peer& peer = path->peer;
  if (peer.open_buffer == this) peer.open_buffer = nullptr;
  --peer.send_buffer_count;
  --send_queue.in_use_count_;
  send_queue.free_list_.push_front(*this);
}

bool SendQueue::can_append(const Peer& peer, Bytes size) const {
  return peer.open_buffer && peer.open_buffer->size + get_packet_footprint(size) <=
                                 rail_set_.get_context().provider.max_batch_bytes;
}

bool SendQueue::can_open_buffer(const Peer& peer) const {
  return peer.send_buffer_count == 0 || peer.is_dormant ||
         (peer.send_buffer_count < tuning::max_send_buffers_per_peer &&
          in_use_count_ < tuning::max_send_buffers_per_vci);
}

void SendQueue::open_buffer(Peer& peer) {
  const FabricContext& context = rail_set_.get_context();
  auto* buffer = static_cast<SendBuffer*>(free_list_.pop_front());
  if (!buffer) buffer = &buffers_.emplace_back(*this, context.provider.max_datagram_bytes);
  const DatagramHeader header{
      peer.endpoint_address.job, context.endpoint_address.job, context.endpoint_address.rank,
      static_cast<std::uint32_t>(rail_set_.get_vci_index()), peer.next_send_sequence++};
  std::memcpy(buffer->memory.data(), &header, sizeof header);
  buffer->size = sizeof header;
  ++peer.send_buffer_count;
  ++in_use_count_;
  peer.open_buffer = buffer;
  peer.path.has_unordered_write = false;
  rail_set_.enqueue_request(peer.path, *buffer);
}

std::byte* SendQueue::reserve_packet(Peer& peer, Bytes size) {
  if (!can_append(peer, size)) {
    if (!can_open_buffer(peer)) rail_set_.poll_completions();
    rail_set_.flush_path(peer.path);
    if (!can_open_buffer(peer)) return nullptr;
    rail_set_.update_path(peer.path);
    open_buffer(peer);
  }
  return get_next_body(peer);
}

std::byte* SendQueue::get_next_body(const Peer& peer) {
  return peer.open_buffer->memory.data() + peer.open_buffer->size + sizeof(PacketHeader);
}

void SendQueue::append_packet(Peer& peer, PacketHeader header) {
  SendBuffer& buffer = *peer.open_buffer;
  std::byte* position = buffer.memory.data() + buffer.size;
  std::memcpy(position, &header, sizeof header);
  std::memset(position + sizeof header + header.size, 0, round_up(header.size, 8) - header.size);
  buffer.size += get_packet_footprint(header.size);
  packet_count.add();
}

void SendQueue::append_zcopy_packet(Peer& peer, PacketHeader header,
                                    std::span<const std::byte> head,
                                    std::span<const std::byte> remainder,
                                    transport::Completion& completion) {
  SendBuffer* buffer = peer.open_buffer;
  const auto append_value = [&](const auto& value, Bytes size) {
    std::memcpy(buffer->memory.data() + buffer->size, &value, size);
    buffer->size += size;
  };
  const auto attach_zcopy_data = [&](std::span<const std::byte> data) {
    buffer->zcopy_data = data;
    buffer->zcopy_offset = buffer->size;
    buffer->completion = &completion;
    ++completion.pending_count;
    peer.open_buffer = nullptr;
  };
  const Bytes header_bytes = header.size;
  header.size += head.size();
  append_value(header, sizeof header);
  buffer->size += header_bytes;
  attach_zcopy_data(head);
  append_value(Bytes{0}, round_up(header.size, 8) - header.size);
  packet_count.add();
  if (remainder.empty()) return;

  append_value(PacketHeader{sizeof(Bytes), peer.uses_dedicated_address, ControlType::remainder},
               sizeof(PacketHeader));
  append_value(remainder.size(), sizeof(Bytes));
  for (Bytes offset = 0; offset < remainder.size(); offset += stream_chunk_bytes) {
    open_buffer(peer);
    buffer = peer.open_buffer;
    buffer->is_remainder = true;
    attach_zcopy_data(
        remainder.subspan(offset, std::min(stream_chunk_bytes, remainder.size() - offset)));
  }
}

void SendQueue::finish_completions() {
  while (!completed_.empty() && !rail_set_.has_unreported_failures()) {
    transport::Completion& completion = *completed_.back();
    completed_.pop_back();
    completion.finish_operation();
  }
}

void SendQueue::send_control_packet(Peer& peer, ControlType control_type,
                                    std::span<const std::byte> body) {
  if (!can_append(peer, body.size())) open_buffer(peer);
  std::ranges::copy(body, get_next_body(peer));
  append_packet(peer, {static_cast<std::uint32_t>(body.size()), 0, control_type});
}

}  // namespace dunlin::fabric
