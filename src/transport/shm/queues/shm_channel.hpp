#pragma once

#include <algorithm>
#include <cstdint>

#include "datatype/buffer.hpp"
#include "transport/payload.hpp"
#include "transport/shm/queues/bounce_buffer_pool.hpp"
#include "transport/shm/queues/fastbox.hpp"
#include "transport/shm/queues/receive_fifo.hpp"
#include "transport/shm/queues/ring_buffer.hpp"
#include "transport/shm/queues/tuning.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::shm {

class ShmEndpoint;

// The packet kinds of this transport. Its user's kinds must be smaller.
enum ControlKind : std::uint8_t {
  connect_request_kind = 252,  // the address of a sender of another job
  ring_announcement_kind,      // all later packets come through this ring
  bounce_buffer_kind,          // wraps a packet whose fragment is in a bounce buffer
  padding_kind,                // skipped: an early wraparound, or a discarded reservation
};

// The size of the fragment at `offset` of a message of `total_bytes`. The next fragment starts at a
// cache line of `data`, and none is tiny.
Bytes get_fragment_size(const ConstBuffer& data, Bytes offset, Bytes total_bytes);

// The queues between one VCI and the same VCI of a local peer. Packets go to the peer's receive
// FIFO at first, and through a private ring once there have been enough to justify its memory. A
// pair with rings also shares a fastbox.
class ShmChannel {
 public:
  // A channel that never has a ring.
  ShmChannel() = default;
  // `is_foreign`: the peer belongs to another job.
  ShmChannel(ShmEndpoint& endpoint, LocalPeer& local_peer, Proc peer, bool is_foreign);

  Proc get_peer() const { return peer_; }
  LocalPeer& get_local_peer() const { return *local_peer_; }

  // Once the peer has terminated: frees the rings and leaves the endpoint. No call may follow.
  void close();

  // Sending.

  bool has_outgoing_ring() const { return static_cast<bool>(outgoing_); }
  // Opens the private ring now, if both ranks' limits allow it. Returns whether there is one.
  bool try_open_ring();

  // Both return null if the queue is full. The second may open the ring and reserve there.
  std::byte* reserve_in_ring(Bytes size) {
    return fastbox_.can_send(size) ? fastbox_.get_body() : outgoing_.reserve(size);
  }
  std::byte* reserve_without_ring(Bytes size);

  [[gnu::always_inline]] void commit_to_ring(std::uint8_t kind, Bytes size) {
    if (fastbox_.can_send(size)) {
      fastbox_.send(outgoing_.get_tail(), kind, size);
    } else {
      outgoing_.commit(kind, size);
      fastbox_.record_ring_packet();
      if (size <= Fastbox::capacity) outgoing_.prefetch(queue_tuning::stream_prefetch_line_count);
    }
    peer_event_->notify_waiters();
  }
  void commit_to_fifo(std::uint8_t kind, Bytes size);

  // Call it before a message, never between its fragments: a wraparound reduces the free capacity.
  void wrap_ring_if_due(Bytes message_bytes) {
    if (outgoing_.should_wrap(message_bytes)) wrap_ring();
  }

  // Messages often come in bursts. Prefetches the next one's header, and all of a short one.
  void prefetch_next_send(Bytes last_message_bytes) const {
    if (!outgoing_) return;
    const RingBuffer::Position line_count =
        last_message_bytes < queue_tuning::max_send_prefetch_bytes
            ? RingBuffer::count_packet_lines(transport::first_line_bytes + last_message_bytes)
            : 1;
    for (RingBuffer::Position line = 0; line < line_count; ++line) outgoing_.prefetch(line);
  }

  // Whether a bounce buffer is free for a message of `size` bytes. It may allocate one. That needs
  // a ring, and a peer in the same job.
  bool try_prepare_bounce_buffer(Bytes size);
  // Empty if none is free.
  BounceBufferRange try_acquire_bounce_buffer(Bytes size);
  // Sends all of `data` as one packet, if a bounce buffer is free.
  bool try_send_in_bounce_buffer(std::uint8_t kind, transport::ByteSpan header,
                                 const ConstBuffer& data);
  // Whether all fragments of a message of `size` bytes can be sent now. Opens the ring if
  // necessary, and acquires a `bounce_buffer` if there is one.
  bool try_reserve_message(Bytes size, BounceBufferRange& bounce_buffer);
  bool try_send_bounce_fragment(std::uint8_t kind, transport::ByteSpan header,
                                const ConstBuffer& data, Bytes offset, Bytes size,
                                const BounceBufferRange& bounce_buffer);

  // Receiving. Packets in the receive FIFO are the ShmEndpoint's.

  bool has_incoming_ring() const { return static_cast<bool>(incoming_); }
  void attach_incoming_ring(transport::ByteSpan announcement);

  // The next packet in the incoming ring or the fastbox.
  PacketHeader* peek() {
    PacketHeader* ring_packet = incoming_.peek();
    PacketHeader* fastbox_packet = fastbox_.peek(incoming_.get_head());
    return fastbox_packet ? fastbox_packet : ring_packet;
  }
  // The same, but spins for a packet. Each prefetched line counts as a spin.
  PacketHeader* peek(Bytes max_spin_count) {
    PacketHeader* header = peek();
    for (Bytes spin_count = 0; !header && spin_count < max_spin_count; header = peek()) {
      spin_count += 1 + prefetch_next_packet();
    }
    return header;
  }
  // Also adopts the bounce buffer of a message's last fragment.
  void pop(PacketHeader& header) {
    last_received_bytes_ = header.size();
    if (header.get_kind() == bounce_buffer_kind ||
        header.size() >= transport::first_line_bytes + queue_tuning::min_bounce_bytes)
        [[unlikely]] {
      update_bounce_buffers(header);
    }
    if (fastbox_.pop()) return;
    incoming_.pop(header);
    fastbox_.record_ring_packet();
  }

  // Passes each packet to `handler`, until `is_done`. `expects_burst` says whether another packet
  // like the current one is likely to follow.
  void drain_ring(auto expects_burst, auto handler, auto is_done) {
    prefetch_reply();
    int remaining_count = queue_tuning::max_packets_per_poll;
    for (PacketHeader* header = nullptr; remaining_count-- > 0 && (header = peek());) {
      if (expects_burst()) prefetch_burst(*header);
      handler(*header);
      pop(*header);
      if (remaining_count < queue_tuning::max_packets_per_poll - 2) {
        incoming_.prefetch(queue_tuning::stream_prefetch_line_count);
      }
      if (is_done()) break;
    }
    peer_event_->notify_waiters();
  }

  // The user's packet in a peeked one. It has `padding_kind` if there is none.
  transport::IncomingPacket decode_packet(PacketHeader& header) const {
    if (header.get_kind() == bounce_buffer_kind) return decode_bounce_packet(header);
    return {header.get_kind(), header.get_packet()};
  }
  // Passes that packet to `handler`.
  void dispatch_packet(PacketHeader& header, auto handler) {
    const bool has_bounce_fragment = header.get_kind() == bounce_buffer_kind;
    if (has_bounce_fragment || header.size() > queue_tuning::min_header_prefetch_bytes) {
      incoming_.prefetch(fastbox_.is_unread() ? 0 : RingBuffer::count_packet_lines(header.size()));
    }
    if (header.get_kind() != padding_kind) handler(decode_packet(header));
  }

  // For a receiver that waits for a packet, which is likely as long as the last. Fetches its lines
  // while they are written, instead of after its header. Returns the number of lines.
  Bytes prefetch_next_packet() const {
    if (last_received_bytes_ > queue_tuning::max_receive_prefetch_bytes) return 0;
    const RingBuffer::Position line_count = RingBuffer::count_packet_lines(last_received_bytes_);
    for (RingBuffer::Position line = 1; line < line_count; ++line) incoming_.prefetch(line);
    return line_count - 1;
  }

  // A packet has arrived, so a reply is likely: prefetches the line that it would be written to.
  void prefetch_reply() {
    if (fastbox_.can_send(0)) {
      prefetch_for_write(fastbox_.get_body());
    } else if (outgoing_ && last_received_bytes_ <= Fastbox::capacity) {
      outgoing_.prefetch(0);
    }
  }

 private:
  static void prefetch_burst(PacketHeader& header) {
    if (header.size() <= transport::first_line_bytes ||
        header.size() >= queue_tuning::max_burst_prefetch_bytes) {
      return;
    }
    const Bytes line_count = 2 * Bytes{RingBuffer::count_packet_lines(header.size())};
    for (Bytes line = 1; line < line_count; ++line) {
      prefetch_for_read(header.get_body() + line * cache_line_bytes);
    }
  }

  void wrap_ring();
  bool try_acquire_ring_quota();
  void release_ring_quota();
  transport::IncomingPacket decode_bounce_packet(PacketHeader& header) const;
  void update_bounce_buffers(PacketHeader& header);

  RingWriter outgoing_;
  std::uint32_t last_received_bytes_ = 0;
  Proc peer_{};
  RingReader incoming_;
  Fastbox fastbox_;
  os::EventCount* peer_event_ = nullptr;
  LocalPeer* local_peer_ = nullptr;
  ShmEndpoint* endpoint_ = nullptr;
  ReceiveFifoWriter fifo_;
  std::uint32_t fifo_packet_count_ = 0;
  bool is_foreign_ = false;
  bool is_ring_denied_ = false;  // either rank was at its limit of rings
  std::byte* outgoing_memory_ = nullptr;
};

}  // namespace dunlin::shm
