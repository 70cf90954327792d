#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "transport/shm/queues/ring_buffer.hpp"

namespace dunlin::shm {

// A one-packet slot, one cache line in size, that a pair of ranks shares in addition to its two
// rings. The receiver of the last packet may send the next. A reply thus reuses the line that is
// already in its cache, which saves a quarter of the latency between distant cores.
//
// This helps only while the traffic strictly alternates. Mixed with ring packets it is one more
// cache miss, so each side then backs off for some packets.
//
// The sequence number encodes the sender's ring position, which orders the packet among ring
// packets.
class Fastbox {
 public:
  static constexpr Bytes capacity = cache_line_bytes - sizeof(PacketHeader);

  // `line` is in the ring of the side with `owns_fastbox`, which may send first.
  void attach(PacketHeader& line, bool owns_fastbox) {
    line_ = &line;
    side_ = owns_fastbox ? 1 : 0;
    next_sender_ = owns_fastbox ? Sender::self : Sender::peer;
  }

  bool can_send(Bytes size) const {
    return next_sender_ == Sender::self && backoff_count_ == 0 && size <= capacity;
  }
  std::byte* get_body() const { return line_->get_body(); }
  void send(RingBuffer::Position tail, std::uint8_t kind, Bytes size) {
    next_sender_ = Sender::peer;
    is_awaiting_reply_ = true;
    line_->publish(get_sequence_number(tail, side_), kind, size);
  }

  // The packet that comes before the one at `head` in the peer's ring, if there is one. It is a
  // copy, so that the line is free for a reply while the packet is being handled.
  PacketHeader* peek(RingBuffer::Position head) {
    if (is_unread_) return &copy_.header;
    if (next_sender_ != Sender::peer ||
        !line_->has_sequence_number(get_sequence_number(head, 1 - side_))) {
      return nullptr;
    }
    copy_.header.size_and_kind = line_->size_and_kind;
    std::memcpy(copy_.body.data(), line_->get_body(), capacity);
    next_sender_ = Sender::self;
    is_unread_ = true;
    is_awaiting_reply_ = false;
    // Both backoffs expire at about the same time, and the peer's has expired.
    if (backoff_count_ < queue_tuning::fastbox_backoff_packet_count / 2) backoff_count_ = 0;
    return &copy_.header;
  }
  // Both return whether the packet last peeked at was this one.
  bool is_unread() const { return is_unread_; }
  bool pop() { return std::exchange(is_unread_, false); }

  // Call for each ring packet, in either direction.
  void record_ring_packet() {
    if (std::exchange(is_awaiting_reply_, false))
      backoff_count_ = queue_tuning::fastbox_backoff_packet_count;
    if (backoff_count_ > 0) --backoff_count_;
  }

 private:
  enum class Sender : std::uint8_t { none, self, peer };

  static std::uint32_t get_sequence_number(RingBuffer::Position position, std::uint32_t side) {
    return position << 2 | side << 1 | 1;
  }

  PacketHeader* line_ = nullptr;
  Sender next_sender_ = Sender::none;
  std::uint8_t side_ = 0;
  bool is_unread_ = false;
  bool is_awaiting_reply_ = false;
  std::uint8_t backoff_count_ = 0;
  struct alignas(8) {
    PacketHeader header;
    std::array<std::byte, capacity> body;
  } copy_{};
};

}  // namespace dunlin::shm
