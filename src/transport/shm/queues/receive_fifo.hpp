// A receive FIFO is a RingBuffer with many writers, which reserve lines by compare-and-swap. Each
// packet ends with the id of its writer. No writer knows what its lines held before, so the reader
// clears them.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "transport/shm/queues/ring_buffer.hpp"
#include "transport/shm/segment/shared_segment.hpp"
#include "transport/shm/tuning.hpp"

namespace dunlin::shm {

// A rank of the reader's job, or `foreign_writer_bit` and a pid.
using WriterId = std::uint32_t;
constexpr WriterId foreign_writer_bit = 1U << 31;

inline RingBuffer get_receive_fifo(const SharedSegment& segment, int local_index, int vci_index) {
  static_assert(RingBuffer::get_footprint_bytes(fifo_capacity) <= fifo_memory_bytes);
  return {segment.get_fifo_memory(local_index, vci_index), fifo_capacity};
}

class ReceiveFifoWriter {
 public:
  static constexpr Bytes max_payload_bytes = max_packet_bytes - sizeof(WriterId);

  ReceiveFifoWriter() = default;
  // `is_reserving` is in shared memory, and set while a reservation may be unrecorded.
  ReceiveFifoWriter(RingBuffer ring, WriterId id, std::atomic<bool>& is_reserving)
      : ring_(ring), is_reserving_(&is_reserving), id_(id) {}

  // Another writer may take the capacity before `reserve` does.
  bool has_capacity(Bytes size) {
    const RingBuffer::Control& control = ring_.get_control();
    const RingBuffer::Position consumed = control.consumed.load(std::memory_order_acquire);
    position_ = control.reserved.load(std::memory_order_relaxed);
    return ring_.get_next_position(position_, size + sizeof id_) - consumed <=
           ring_.get_line_count();
  }

  // Records the size and the writer at once, so that the reader can discard the reservation of a
  // writer that terminates before `commit`.
  std::byte* reserve(Bytes size) {
    std::byte* body = nullptr;
    is_reserving_->store(true, std::memory_order_relaxed);
    while (!body && has_capacity(size)) {
      const RingBuffer::Position next = ring_.get_next_position(position_, size + sizeof id_);
      if (!ring_.get_control().reserved.compare_exchange_weak(
              position_, next, std::memory_order_release, std::memory_order_relaxed)) {
        continue;
      }
      body = ring_.get_header(position_).get_body();
      std::memcpy(body + size, &id_, sizeof id_);
      ring_.mark_reserved(position_, size + sizeof id_);
    }
    is_reserving_->store(false, std::memory_order_release);
    return body;
  }
  void commit(std::uint8_t kind, Bytes size) { ring_.publish(position_, kind, size + sizeof id_); }

 private:
  RingBuffer ring_;
  std::atomic<bool>* is_reserving_ = nullptr;
  WriterId id_ = 0;
  RingBuffer::Position position_ = 0;  // of the last reservation
};

class ReceiveFifoReader : RingReader {
 public:
  using RingReader::peek;
  using RingReader::RingReader;

  static std::span<const std::byte> get_payload(PacketHeader& header) {
    return header.get_packet().first(header.size() - sizeof(WriterId));
  }
  static WriterId get_writer_id(PacketHeader& header) {
    WriterId id = 0;
    std::memcpy(&id, header.get_body() + header.size() - sizeof id, sizeof id);
    return id;
  }

  void pop(const PacketHeader& header) {
    const RingBuffer::Position next = ring_.get_next_position(head_, header.size());
    for (RingBuffer::Position position = head_ + 1; position != next; ++position) {
      ring_.clear_header(position);
    }
    RingReader::pop(header);
  }

  // Publishes the uncommitted reservation of `terminated_writer`, if any, as a packet of
  // `padding_kind`, and so each line that a terminated writer reserved but did not record. Returns
  // false if it has to be called again, because such a line may belong to a live writer.
  bool try_discard_reservation(WriterId terminated_writer, std::uint8_t padding_kind,
                               auto is_live_writer_reserving) {
    const RingBuffer::Position end = ring_.get_control().reserved.load(std::memory_order_acquire);
    for (RingBuffer::Position position = head_; position != end;) {
      PacketHeader& header = ring_.get_header(position);
      const auto is_recorded = [&] {
        return ring_.is_reserved(position) || ring_.find_published(position);
      };
      if (!is_recorded()) {
        if (is_live_writer_reserving()) return false;
        if (!is_recorded()) ring_.publish(position, padding_kind, sizeof(WriterId));
      }
      const bool is_reserved = ring_.is_reserved(position);
      const Bytes size = header.size();
      if (is_reserved && get_writer_id(header) == terminated_writer) {
        ring_.publish(position, padding_kind, size);
      }
      position = ring_.get_next_position(position, size);
    }
    return true;
  }
};

}  // namespace dunlin::shm
