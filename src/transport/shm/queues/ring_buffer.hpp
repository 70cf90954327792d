// The ring buffer of cache lines that both shared-memory queues use, and the single-producer ring.
// A packet occupies whole lines and begins with a PacketHeader, so a small packet shares one line
// with its header. A packet that starts near the end of the buffer continues into overflow lines
// instead of wrapping.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "base/types.hpp"
#include "memory/shared_copy.hpp"
#include "transport/shm/queues/tuning.hpp"

namespace dunlin::shm {

constexpr Bytes max_packet_bytes = 64_KiB + 128;

struct PacketHeader {
  std::uint32_t sequence_number;  // the sender's release store publishes the packet
  std::uint32_t size_and_kind;

  void publish(std::uint32_t new_sequence_number, std::uint8_t kind, Bytes size) {
    size_and_kind = size << 8 | kind;
    std::atomic_ref(sequence_number).store(new_sequence_number, std::memory_order_release);
  }
  bool has_sequence_number(std::uint32_t expected) {
    return std::atomic_ref(sequence_number).load(std::memory_order_acquire) == expected;
  }

  Bytes size() const { return size_and_kind >> 8; }
  std::uint8_t get_kind() const { return size_and_kind & 0xff; }
  std::byte* get_body() { return reinterpret_cast<std::byte*>(this + 1); }
  std::span<const std::byte> get_packet() { return {get_body(), size()}; }
};

// A view of a ring buffer in shared memory, where all zero is the empty state. A position is a
// count of cache lines that keeps increasing across wraparounds.
class RingBuffer {
 public:
  using Position = std::uint32_t;

  struct Control {
    alignas(false_sharing_size)
        std::atomic<Position> consumed;  // reader only; releases the lines before it
    alignas(false_sharing_size)
        std::atomic<Position> reserved;  // written by the producers of a receive FIFO
    alignas(false_sharing_size)
        PacketHeader fastbox;  // with the rest of its cache line: see fastbox.hpp
  };

  static constexpr Bytes get_footprint_bytes(Bytes capacity) {
    return sizeof(Control) + capacity + max_packet_bytes + false_sharing_size;
  }
  static constexpr Position count_packet_lines(Bytes size) {
    return divide_round_up(sizeof(PacketHeader) + size, cache_line_bytes);
  }

  RingBuffer() = default;
  // `capacity` is a power of two, well above `max_packet_bytes`.
  RingBuffer(std::byte* memory, Bytes capacity)
      : lines_(memory + sizeof(Control)), mask_(capacity / cache_line_bytes - 1) {}

  explicit operator bool() const { return lines_ != nullptr; }
  Position get_line_count() const { return mask_ + 1; }
  Position get_line_index(Position position) const { return position & mask_; }
  Control& get_control() const { return *reinterpret_cast<Control*>(lines_ - sizeof(Control)); }
  PacketHeader& get_header(Position position) const {
    return *reinterpret_cast<PacketHeader*>(lines_ +
                                            Bytes{get_line_index(position)} * cache_line_bytes);
  }

  // The position that follows a packet of `size` bytes at `position`.
  Position get_next_position(Position position, Bytes size) const {
    return get_line_index(position) + count_packet_lines(size) > mask_
               ? (position | mask_) + 1
               : position + count_packet_lines(size);
  }

  // The sequence number encodes the position, so a header from before a wraparound never matches.
  // Stale payload bytes could match, so one side clears them first.
  PacketHeader* find_published(Position position) const {
    PacketHeader& header = get_header(position);
    return header.has_sequence_number(get_sequence_number(position)) ? &header : nullptr;
  }
  void publish(Position position, std::uint8_t kind, Bytes size) const {
    get_header(position).publish(get_sequence_number(position), kind, size);
  }
  // Publishes only the `size` of a packet that is being written.
  void mark_reserved(Position position, Bytes size) const {
    get_header(position).publish(get_reservation_number(position), 0, size);
  }
  bool is_reserved(Position position) const {
    return get_header(position).has_sequence_number(get_reservation_number(position));
  }
  void clear_header(Position position) const {
    std::atomic_ref(get_header(position).sequence_number).store(0, std::memory_order_relaxed);
  }

 private:
  static std::uint32_t get_sequence_number(Position position) { return position * 2 + 1; }
  // That of a position 2^30 lines away, which the line cannot still hold.
  static std::uint32_t get_reservation_number(Position position) {
    return get_sequence_number(position) ^ 1U << 31;
  }

  std::byte* lines_ = nullptr;
  Position mask_ = 0;
};

// The single producer of a ring. It tracks which lines hold stale payload and clears the next
// header only in those, so each small packet touches one line, and the reader writes to no packet
// line.
class RingWriter {
 public:
  RingWriter() = default;
  // With `should_wrap_early`, the writer uses only the first lines until the ring is full for the
  // first time. Many rings then occupy few pages, and fit in the caches together.
  explicit RingWriter(RingBuffer ring, bool should_wrap_early = false)
      : ring_(ring),
        limit_(ring.get_line_count()),
        wrap_line_index_(should_wrap_early ? early_wrap_line_count : no_early_wrap),
        has_stale_payload_(ring.get_line_count()) {}

  explicit operator bool() const { return static_cast<bool>(ring_); }
  RingBuffer::Position get_tail() const { return tail_; }

  // Whether packets with a total of `line_count` lines can be written now.
  bool has_capacity(RingBuffer::Position line_count) {
    if (limit_ - tail_ > line_count) [[likely]] {
      return true;
    }
    limit_ = ring_.get_control().consumed.load(std::memory_order_acquire) + ring_.get_line_count();
    if (limit_ - tail_ > line_count) return true;
    wrap_line_index_ = no_early_wrap;
    return false;
  }

  // Whether to wrap around before a packet of `size` bytes. Committing an empty packet whose size
  // is `capacity()` does that, and needs no `reserve`.
  bool should_wrap(Bytes size) {
    const RingBuffer::Position line_index = ring_.get_line_index(tail_);
    if (line_index < wrap_line_index_) [[likely]] {
      return false;
    }
    if (size > max_packet_bytes || line_index <= 2 * RingBuffer::count_packet_lines(size))
      return false;
    const RingBuffer::Position consumed =
        ring_.get_control().consumed.load(std::memory_order_acquire);
    limit_ = consumed + ring_.get_line_count();
    // If the reader is behind, check again a few lines later, or near the end of the buffer.
    wrap_line_index_ = consumed == tail_ ? early_wrap_line_count
                                         : std::min(line_index + early_wrap_line_count / 4,
                                                    ring_.get_line_count() - early_wrap_line_count);
    return consumed == tail_;
  }
  Bytes capacity() const { return ring_.get_line_count() * cache_line_bytes; }

  std::byte* reserve(Bytes size) {
    return has_capacity(RingBuffer::count_packet_lines(size)) ? ring_.get_header(tail_).get_body()
                                                              : nullptr;
  }

  // Prefetches the line `line_distance` past the tail for writing, if it is free.
  void prefetch(RingBuffer::Position line_distance) const {
    if (line_distance < limit_ - tail_)
      prefetch_for_write(ring_.get_header(tail_ + line_distance).get_body());
  }

  void commit(std::uint8_t kind, Bytes size) {
    const RingBuffer::Position position = tail_;
    const RingBuffer::Position next = ring_.get_next_position(position, size);
    tail_ = next;
    if (has_stale_payload_[ring_.get_line_index(next)]) ring_.clear_header(next);
    ring_.publish(position, kind, size);
    has_stale_payload_[ring_.get_line_index(position)] = 0;
    if (next - position > 1)
      std::memset(&has_stale_payload_[ring_.get_line_index(position) + 1], 1, next - position - 1);
  }

 private:
  static constexpr RingBuffer::Position early_wrap_line_count =
      queue_tuning::early_wrap_bytes / cache_line_bytes;
  static constexpr RingBuffer::Position no_early_wrap = UINT32_MAX;

  RingBuffer ring_;
  RingBuffer::Position tail_ = 0;
  RingBuffer::Position limit_ = 0;
  RingBuffer::Position wrap_line_index_ = no_early_wrap;
  std::vector<std::uint8_t> has_stale_payload_;
};

class RingReader {
 public:
  RingReader() = default;
  explicit RingReader(RingBuffer ring) : ring_(ring) {}

  explicit operator bool() const { return static_cast<bool>(ring_); }

  RingBuffer::Position get_head() const { return head_; }
  PacketHeader* peek() const { return ring_.find_published(head_); }
  // Prefetches the line `line_distance` past the head.
  void prefetch(RingBuffer::Position line_distance) const {
    prefetch_for_read(&ring_.get_header(head_ + line_distance));
  }
  void pop(const PacketHeader& header) {
    head_ = ring_.get_next_position(head_, header.size());
    ring_.get_control().consumed.store(head_, std::memory_order_release);
  }

 protected:
  RingBuffer ring_;
  RingBuffer::Position head_ = 0;
};

}  // namespace dunlin::shm
