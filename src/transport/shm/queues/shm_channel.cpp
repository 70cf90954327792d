#include "transport/shm/queues/shm_channel.hpp"

#include <unistd.h>

#include <cstring>

#include "base/counters.hpp"
#include "os/shared_file.hpp"
#include "transport/shm/queues/shm_endpoint.hpp"

namespace dunlin::shm {
namespace {

Counter rings_opened("rings_opened", "Private rings that this rank has opened to local peers");

struct RingAnnouncement {
  SharedOffset memory;
  Bytes capacity;
  std::uint64_t has_fastbox;
};

// The header of the wrapped packet follows it.
struct BounceBufferHeader {
  SharedOffset buffer;
  std::uint32_t fragment_offset;  // in `buffer`
  std::uint32_t fragment_bytes;
  std::uint32_t kind;
  std::uint32_t message_bytes;  // 0 except in the last fragment, whose receiver adopts the buffer
};

bool try_increment_ring_count(std::atomic<std::uint32_t>& ring_count) {
  std::uint32_t count = ring_count.load(std::memory_order_relaxed);
  while (count < queue_tuning::max_ring_count) {
    if (ring_count.compare_exchange_weak(count, count + 1, std::memory_order_relaxed)) return true;
  }
  return false;
}

// One system call is cheaper than a fault for each page of the first pass. When oversubscribed,
// most rings never complete a pass.
RingBuffer map_ring(const ShmResources& resources, std::byte* memory, Bytes capacity) {
  if (!resources.is_oversubscribed) os::populate_pages(memory, capacity);
  return {memory, capacity};
}

}  // namespace

Bytes get_fragment_size(const ConstBuffer& data, Bytes offset, Bytes total_bytes) {
  using namespace queue_tuning;
  const Bytes default_bytes = std::clamp(
      round_up(total_bytes / fragments_per_message, fragment_granularity),
      data.is_contiguous() ? min_fragment_bytes : min_packed_fragment_bytes, max_fragment_bytes);
  if (total_bytes - offset <= default_bytes + fragment_granularity) return total_bytes - offset;
  return default_bytes - (data.is_contiguous() ? get_cache_line_offset(data.data() + offset) : 0);
}

ShmChannel::ShmChannel(ShmEndpoint& endpoint, LocalPeer& local_peer, Proc peer, bool is_foreign)
    : peer_(peer),
      peer_event_(&local_peer.get_control_block().wakeup_event),
      local_peer_(&local_peer),
      endpoint_(&endpoint),
      fifo_(get_receive_fifo(local_peer.get_segment(), local_peer.get_local_index(),
                             endpoint.get_vci_index()),
            is_foreign ? foreign_writer_bit | getpid() : to_index(endpoint.get_resources().self),
            endpoint.get_resources()
                .local_self.get_control_block()
                .fifo_writers[endpoint.get_vci_index()]
                .is_reserving),
      is_foreign_(is_foreign) {}

void ShmChannel::close() {
  const ShmResources& resources = endpoint_->get_resources();
  endpoint_->remove_channel(*this);
  if (outgoing_memory_) {
    resources.heap.free(outgoing_memory_);
    resources.outgoing_ring_count.fetch_sub(1, std::memory_order_relaxed);
  }
  if (incoming_) {
    resources.local_self.get_control_block().incoming_ring_count.fetch_sub(
        1, std::memory_order_relaxed);
  }
}

bool ShmChannel::try_acquire_ring_quota() {
  std::atomic<std::uint32_t>& outgoing_ring_count = endpoint_->get_resources().outgoing_ring_count;
  if (!try_increment_ring_count(outgoing_ring_count)) return false;
  if (try_increment_ring_count(local_peer_->get_control_block().incoming_ring_count)) return true;
  outgoing_ring_count.fetch_sub(1, std::memory_order_relaxed);
  return false;
}

void ShmChannel::release_ring_quota() {
  endpoint_->get_resources().outgoing_ring_count.fetch_sub(1, std::memory_order_relaxed);
  local_peer_->get_control_block().incoming_ring_count.fetch_sub(1, std::memory_order_relaxed);
}

bool ShmChannel::try_open_ring() {
  if (outgoing_) return true;
  if (is_ring_denied_ || !fifo_.has_capacity(sizeof(RingAnnouncement))) return false;
  is_ring_denied_ = !try_acquire_ring_quota();
  if (is_ring_denied_) return false;

  const ShmResources& resources = endpoint_->get_resources();
  const Bytes capacity = queue_tuning::get_ring_capacity(
      resources.local_self.get_segment().get_rank_count(), resources.is_oversubscribed);
  std::byte* memory = resources.heap.allocate_zeroed(RingBuffer::get_footprint_bytes(capacity));
  const RingBuffer ring = map_ring(resources, memory, capacity);
  // The pair's one fastbox is in the ring of the lower rank.
  const bool owns_fastbox = !is_foreign_ && resources.self < peer_;
  const RingAnnouncement announcement{resources.heap.get_shared_offset(memory), capacity,
                                      owns_fastbox};
  std::byte* body = fifo_.reserve(sizeof announcement);
  if (!body) {
    resources.heap.free(memory);
    release_ring_quota();
    return false;
  }
  std::memcpy(body, &announcement, sizeof announcement);
  commit_to_fifo(ring_announcement_kind, sizeof announcement);
  outgoing_ = RingWriter(ring, resources.outgoing_ring_count.load(std::memory_order_relaxed) >
                                   queue_tuning::max_full_length_ring_count);
  if (owns_fastbox) fastbox_.attach(ring.get_control().fastbox, true);
  outgoing_memory_ = memory;
  rings_opened.add();
  return true;
}

void ShmChannel::attach_incoming_ring(transport::ByteSpan announcement) {
  const auto [memory, capacity, has_fastbox] =
      transport::read_header<RingAnnouncement>(announcement, peer_);
  const RingBuffer ring =
      map_ring(endpoint_->get_resources(), local_peer_->get_segment().resolve(memory), capacity);
  incoming_ = RingReader(ring);
  if (has_fastbox) fastbox_.attach(ring.get_control().fastbox, false);
}

std::byte* ShmChannel::reserve_without_ring(Bytes size) {
  if (fifo_packet_count_ >= queue_tuning::packets_before_ring && try_open_ring()) {
    return reserve_in_ring(size);
  }
  std::byte* body = fifo_.reserve(size);
  if (body && !is_ring_denied_)
    fifo_packet_count_ += 1 + size / queue_tuning::fifo_bytes_per_packet;
  return body;
}

void ShmChannel::commit_to_fifo(std::uint8_t kind, Bytes size) {
  fifo_.commit(kind, size);
  peer_event_->notify_waiters();
}

void ShmChannel::wrap_ring() { commit_to_ring(padding_kind, outgoing_.capacity()); }

// A SharedOffset is valid only in the segment of one job.
bool ShmChannel::try_prepare_bounce_buffer(Bytes size) {
  return outgoing_ && !is_foreign_ && size <= transport::max_eager_bytes &&
         endpoint_->get_bounce_buffers(size).try_prepare_buffer();
}

BounceBufferRange ShmChannel::try_acquire_bounce_buffer(Bytes size) {
  if (!try_prepare_bounce_buffer(size)) return {};
  return {endpoint_->get_bounce_buffers(size).acquire_buffer(), size};
}

[[gnu::flatten]] bool ShmChannel::try_send_in_bounce_buffer(std::uint8_t kind,
                                                            transport::ByteSpan header,
                                                            const ConstBuffer& data) {
  const Bytes size = data.size();
  return try_prepare_bounce_buffer(size) &&
         reserve_in_ring(sizeof(BounceBufferHeader) + header.size()) &&
         try_send_bounce_fragment(kind, header, data, 0, size, try_acquire_bounce_buffer(size));
}

bool ShmChannel::try_reserve_message(Bytes size, BounceBufferRange& bounce_buffer) {
  constexpr RingBuffer::Position header_line_count = 64;  // more than any message's headers take
  if (!try_open_ring() || !outgoing_.has_capacity(header_line_count)) return false;
  bounce_buffer = try_acquire_bounce_buffer(size);
  return bounce_buffer.size > 0 ||
         outgoing_.has_capacity(header_line_count + RingBuffer::count_packet_lines(size));
}

bool ShmChannel::try_send_bounce_fragment(std::uint8_t kind, transport::ByteSpan header,
                                          const ConstBuffer& data, Bytes offset, Bytes size,
                                          const BounceBufferRange& bounce_buffer) {
  // A copy is fastest if its source and destination have the same offset in their cache lines.
  const Bytes skew = data.is_contiguous() ? get_cache_line_offset(data.data()) : 0;
  const BounceBufferHeader wrapper{
      bounce_buffer.buffer,
      static_cast<std::uint32_t>(BounceBufferPool::data_offset + skew + offset),
      static_cast<std::uint32_t>(size), kind,
      static_cast<std::uint32_t>(offset + size == bounce_buffer.size ? bounce_buffer.size : 0)};
  const Bytes packet_bytes = sizeof wrapper + header.size();
  std::byte* body = reserve_in_ring(packet_bytes);
  if (!body) return false;
  if (offset > 0) prefetch_for_write(body);
  std::byte* fragment =
      local_peer_->get_segment().resolve(wrapper.buffer + wrapper.fragment_offset);
  pack_to_shared(data, offset, {fragment, size}, CopyTarget::adopted);
  std::memcpy(body, &wrapper, sizeof wrapper);
  copy_bytes(body + sizeof wrapper, header.data(), header.size());
  commit_to_ring(bounce_buffer_kind, packet_bytes);
  return true;
}

transport::IncomingPacket ShmChannel::decode_bounce_packet(PacketHeader& header) const {
  const auto wrapper = transport::read_header<BounceBufferHeader>(header.get_packet(), peer_);
  return {static_cast<std::uint8_t>(wrapper.kind),
          header.get_packet().subspan(sizeof wrapper),
          {local_peer_->get_segment().resolve(wrapper.buffer + wrapper.fragment_offset),
           wrapper.fragment_bytes}};
}

void ShmChannel::update_bounce_buffers(PacketHeader& header) {
  if (header.get_kind() == padding_kind) return;
  if (header.get_kind() != bounce_buffer_kind) {
    return endpoint_->get_bounce_buffers(header.size() - transport::first_line_bytes)
        .record_message_without_buffer();
  }
  const auto wrapper = transport::load_header<BounceBufferHeader>(header.get_body());
  if (wrapper.message_bytes == 0) return;
  endpoint_->get_bounce_buffers(wrapper.message_bytes)
      .adopt_buffer(wrapper.buffer, local_peer_->get_segment().resolve(wrapper.buffer));
}

}  // namespace dunlin::shm
