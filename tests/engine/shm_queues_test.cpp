#include "transport/shm/queues/ring_buffer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>
#include <thread>

#include "os/shared_file.hpp"
#include "transport/shm/queues/bounce_buffer_pool.hpp"
#include "transport/shm/queues/fastbox.hpp"
#include "transport/shm/queues/receive_fifo.hpp"
#include "transport/shm/segment/heap.hpp"

namespace dunlin::shm {
namespace {

std::atomic<bool> is_reserving;

constexpr Bytes capacity = 128_KiB;
constexpr int packet_count = 4000;

struct SharedMemory : testing::Test {
  os::Fd file = os::make_shared_file("test");
  SharedSegment segment{file.get(), 2};
  Heap heap{segment};
};

Bytes draw_packet_size(std::mt19937& random) {
  return random() % (random() % 8 ? 100 : ReceiveFifoWriter::max_payload_bytes);
}

template <class Writer>
void write_packets(Writer writer, std::uint8_t writer_id) {
  std::mt19937 random(writer_id);
  for (int i = 0; i < packet_count; ++i) {
    const Bytes size = draw_packet_size(random);
    std::byte* body = nullptr;
    while (!(body = writer.reserve(size))) std::this_thread::yield();
    std::memset(body, i, size);
    writer.commit(writer_id, size);
  }
}

template <class Reader>
void read_packets(Reader reader, int writer_count) {
  std::vector<std::mt19937> randoms;
  randoms.reserve(writer_count);
  for (int writer_id = 0; writer_id < writer_count; ++writer_id) randoms.emplace_back(writer_id);
  std::vector<int> read_counts(writer_count);
  for (int i = 0; i < writer_count * packet_count; ++i) {
    PacketHeader* header = nullptr;
    while (!(header = reader.peek())) std::this_thread::yield();
    const std::vector expected(draw_packet_size(randoms.at(header->get_kind())),
                               static_cast<std::byte>(read_counts[header->get_kind()]++));
    if constexpr (std::is_same_v<Reader, ReceiveFifoReader>) {
      EXPECT_EQ(Reader::get_writer_id(*header), header->get_kind());
      EXPECT_EQ(Reader::get_payload(*header).size(), expected.size());
    } else {
      EXPECT_EQ(header->size(), expected.size());
    }
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), header->get_body()));
    reader.pop(*header);
  }
  EXPECT_EQ(reader.peek(), nullptr);
}

TEST_F(SharedMemory, RingDeliversPacketsIntactAndInOrder) {
  const RingBuffer ring(heap.allocate_zeroed(RingBuffer::get_footprint_bytes(capacity)), capacity);
  const std::jthread writer(write_packets<RingWriter>, RingWriter(ring), 0);
  read_packets(RingReader(ring), 1);
}

TEST_F(SharedMemory, RingWrapsEarlyUntilItFillsUp) {
  constexpr std::uint8_t ring_wrap = 1;
  std::byte* const memory = heap.allocate_zeroed(RingBuffer::get_footprint_bytes(capacity));
  const RingBuffer ring(memory, capacity);
  RingWriter writer(ring, true);
  RingReader reader(ring);
  std::mt19937 random(1);
  std::deque<std::vector<std::byte>> unread;
  std::ptrdiff_t max_offset = 0;
  const auto write = [&] {
    const std::vector packet(random() % 1500, static_cast<std::byte>(random()));
    if (writer.should_wrap(packet.size())) writer.commit(ring_wrap, writer.capacity());
    std::byte* body = writer.reserve(packet.size());
    if (!body) return false;
    max_offset = std::max(max_offset, body - memory);
    std::ranges::copy(packet, body);
    writer.commit(0, packet.size());
    unread.push_back(packet);
    return true;
  };
  const auto read_all = [&] {
    for (PacketHeader* header = nullptr; (header = reader.peek()); reader.pop(*header)) {
      if (header->get_kind() == ring_wrap) continue;
      ASSERT_FALSE(unread.empty());
      ASSERT_TRUE(std::ranges::equal(header->get_packet(), unread.front()));
      unread.pop_front();
    }
    ASSERT_TRUE(unread.empty());
  };
  const auto write_bursts = [&] {
    for (int burst = 0; burst < 2000; ++burst, read_all()) {
      for (auto remaining = random() % 4; remaining > 0; --remaining) ASSERT_TRUE(write());
    }
  };
  write_bursts();
  EXPECT_LT(max_offset, capacity / 2);
  while (write()) {
  }
  read_all();
  max_offset = 0;
  write_bursts();
  EXPECT_GT(max_offset, capacity / 2);
}

TEST_F(SharedMemory, FifoKeepsEachWritersPacketsInOrder) {
  const RingBuffer ring = get_receive_fifo(segment, 1, 3);
  std::vector<std::jthread> writers;
  writers.reserve(3);
  for (int writer_id = 0; writer_id < 3; ++writer_id) {
    writers.emplace_back(write_packets<ReceiveFifoWriter>,
                         ReceiveFifoWriter(ring, writer_id, is_reserving), writer_id);
  }
  read_packets(ReceiveFifoReader(ring), 3);
}

TEST_F(SharedMemory, FifoDiscardsOnlyReservationOfTerminatedWriter) {
  constexpr std::uint8_t data_kind = 1;
  constexpr std::uint8_t padding_kind = 2;
  const RingBuffer ring = get_receive_fifo(segment, 0, 0);
  ReceiveFifoReader reader(ring);
  std::array writers{ReceiveFifoWriter(ring, 0, is_reserving),
                     ReceiveFifoWriter(ring, 1, is_reserving),
                     ReceiveFifoWriter(ring, 2, is_reserving)};
  for (ReceiveFifoWriter& writer : writers) ASSERT_NE(writer.reserve(1000), nullptr);
  writers[2].commit(data_kind, 1000);

  EXPECT_TRUE(reader.try_discard_reservation(1, padding_kind, [] { return false; }));
  EXPECT_EQ(reader.peek(), nullptr) << "writer 0 has not committed";
  writers[0].commit(data_kind, 1000);
  for (const WriterId writer_id : {0, 1, 2}) {
    PacketHeader* header = reader.peek();
    ASSERT_NE(header, nullptr);
    EXPECT_EQ(ReceiveFifoReader::get_writer_id(*header), writer_id);
    EXPECT_EQ(header->get_kind(), writer_id == 1 ? padding_kind : data_kind);
    reader.pop(*header);
  }
  EXPECT_EQ(reader.peek(), nullptr);
}

TEST_F(SharedMemory, FifoSkipsLinesThatATerminatedWriterDidNotRecord) {
  constexpr std::uint8_t data_kind = 1;
  constexpr std::uint8_t padding_kind = 2;
  constexpr int unrecorded_line_count = 5;
  const RingBuffer ring = get_receive_fifo(segment, 0, 0);
  ReceiveFifoReader reader(ring);
  ring.get_control().reserved += unrecorded_line_count;
  ReceiveFifoWriter writer(ring, 0, is_reserving);
  ASSERT_NE(writer.reserve(100), nullptr);
  writer.commit(data_kind, 100);

  EXPECT_FALSE(reader.try_discard_reservation(1, padding_kind, [] { return true; }));
  EXPECT_EQ(reader.peek(), nullptr) << "the lines may be a live writer's";
  EXPECT_TRUE(reader.try_discard_reservation(1, padding_kind, [] { return false; }));
  for (int index = 0; index <= unrecorded_line_count; ++index) {
    PacketHeader* header = reader.peek();
    ASSERT_NE(header, nullptr);
    EXPECT_EQ(header->get_kind(), index < unrecorded_line_count ? padding_kind : data_kind);
    reader.pop(*header);
  }
}

TEST(Fastbox, KeepsOrderWithRingPacketsAndBacksOffWhenTheyOverlap) {
  alignas(cache_line_bytes) std::array<PacketHeader, cache_line_bytes / sizeof(PacketHeader)>
      line{};
  Fastbox owner;
  Fastbox peer;
  owner.attach(line[0], true);
  peer.attach(line[0], false);
  EXPECT_FALSE(peer.can_send(8));
  EXPECT_FALSE(owner.can_send(Fastbox::capacity + 1));
  owner.send(5, 1, 8);
  EXPECT_EQ(peer.peek(4), nullptr) << "the ring's packet at 4 comes first";
  ASSERT_NE(peer.peek(5), nullptr);
  EXPECT_TRUE(peer.pop());
  EXPECT_EQ(peer.peek(5), nullptr);

  owner.record_ring_packet();
  ASSERT_TRUE(peer.can_send(8));
  peer.send(0, 2, 8);
  EXPECT_EQ(owner.peek(0)->get_kind(), 2);
  EXPECT_FALSE(owner.can_send(8));
  for (int i = 0; i < 200; ++i) owner.record_ring_packet();
  EXPECT_TRUE(owner.can_send(8));
}

// Each line of the first pass's payload holds the sequence number that it has in the second pass.
template <class Writer, class Reader>
void forge_sequence_numbers(RingBuffer ring, auto&... arguments) {
  Writer writer(ring, {}, arguments...);
  Reader reader(ring);
  constexpr RingBuffer::Position line_count = 16;
  constexpr Bytes size = line_count * cache_line_bytes - sizeof(PacketHeader) - sizeof(WriterId);
  for (RingBuffer::Position position = 0; position < ring.get_line_count();
       position += line_count) {
    std::byte* body = writer.reserve(size);
    for (RingBuffer::Position line = 1; line < line_count; ++line) {
      const std::uint32_t sequence_number = (ring.get_line_count() + position + line) * 2 + 1;
      std::memcpy(body + line * cache_line_bytes - sizeof(PacketHeader), &sequence_number,
                  sizeof sequence_number);
    }
    writer.commit(0, size);
    reader.pop(*reader.peek());
  }
  for (RingBuffer::Position position = 0; position < ring.get_line_count(); ++position) {
    ASSERT_EQ(reader.peek(), nullptr) << "line " << position;
    ASSERT_NE(writer.reserve(8), nullptr);
    writer.commit(0, 8);
    reader.pop(*reader.peek());
  }
}

TEST_F(SharedMemory, StalePayloadIsNeverReadAsHeader) {
  forge_sequence_numbers<RingWriter, RingReader>(
      RingBuffer(heap.allocate_zeroed(RingBuffer::get_footprint_bytes(capacity)), capacity));
  forge_sequence_numbers<ReceiveFifoWriter, ReceiveFifoReader>(get_receive_fifo(segment, 0, 0),
                                                               is_reserving);
}

TEST_F(SharedMemory, ABounceBufferIsAddedOnlyForAReceivedMessage) {
  BounceBufferPool pool(heap, 8_KiB, 4);
  EXPECT_FALSE(pool.try_prepare_buffer());
  pool.record_message_without_buffer();
  ASSERT_TRUE(pool.try_prepare_buffer());
  const SharedOffset buffer = pool.acquire_buffer();
  EXPECT_FALSE(pool.try_prepare_buffer());
  pool.adopt_buffer(buffer, segment.resolve(buffer));
  ASSERT_TRUE(pool.try_prepare_buffer());
  EXPECT_EQ(pool.acquire_buffer(), buffer);
}

TEST_F(SharedMemory, BounceBuffersReturnFromARankThatNeverSends) {
  constexpr Bytes max_free_count = 4;
  BounceBufferPool sender(heap, 8_KiB, max_free_count);
  BounceBufferPool receiver(heap, 8_KiB, max_free_count);
  std::deque<SharedOffset> in_flight;
  std::set<SharedOffset> distinct_buffers;
  int sent_count = 0;
  for (int index = 0; index < 1000; ++index) {
    sender.record_message_without_buffer();
    if (sender.try_prepare_buffer()) {
      const SharedOffset buffer = sender.acquire_buffer();
      ASSERT_FALSE(std::ranges::contains(in_flight, buffer));
      in_flight.push_back(buffer);
      distinct_buffers.insert(buffer);
      ++sent_count;
    }
    if (in_flight.size() > 2) {
      receiver.adopt_buffer(in_flight.front(), segment.resolve(in_flight.front()));
      in_flight.pop_front();
    }
  }
  EXPECT_GT(sent_count, 200);
  EXPECT_LE(distinct_buffers.size(), 2 * max_free_count);
}

}  // namespace
}  // namespace dunlin::shm
