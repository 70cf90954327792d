#include "transport/shm/queues/shm_endpoint.hpp"

namespace dunlin::shm {

ShmEndpoint::ShmEndpoint(const ShmResources& resources, int vci_index)
    : fifo_(get_receive_fifo(resources.local_self.get_segment(),
                             resources.local_self.get_local_index(), vci_index)),
      small_bounce_buffers_(resources.heap, queue_tuning::small_bounce_buffer_bytes,
                            queue_tuning::max_small_bounce_buffer_count),
      large_bounce_buffers_(resources.heap, transport::max_eager_bytes,
                            queue_tuning::max_large_bounce_buffer_count),
      resources_(resources),
      vci_index_(vci_index) {}

void ShmEndpoint::poll_fifo(ChannelResolver& resolver, transport::PacketSink& sink) {
  int remaining_count = queue_tuning::max_packets_per_poll;
  for (PacketHeader* header = nullptr; remaining_count-- > 0 && (header = fifo_.peek());
       fifo_.pop(*header)) {
    const std::uint8_t kind = header->get_kind();
    const WriterId writer = ReceiveFifoReader::get_writer_id(*header);
    const transport::ByteSpan packet = ReceiveFifoReader::get_payload(*header);
    if (kind == padding_kind) continue;
    if (kind == connect_request_kind) {
      foreign_writers_[writer] = resolver.add_foreign_process(
          {reinterpret_cast<const char*>(packet.data()), packet.size()});
      continue;
    }
    const Proc source = writer & foreign_writer_bit ? foreign_writers_.at(writer) : Proc{writer};
    ShmChannel* channel = resolver.resolve_channel(source);
    if (!channel) continue;
    if (kind == ring_announcement_kind) {
      channel->attach_incoming_ring(packet);
      ring_channels_.push_back(channel);
    } else {
      sink.handle_packet(source, kind, packet);
    }
  }
}

ShmChannel* ShmEndpoint::find_ready_ring(bool should_retry_first, Bytes max_spin_count) {
  const std::size_t channel_count = ring_channels_.size();
  std::size_t index = should_retry_first ? 0 : 1;
  for (Bytes spin_count = 0; spin_count < max_spin_count + channel_count; ++spin_count, ++index) {
    if (index == channel_count) index = 0;
    ShmChannel& channel = *ring_channels_[index];
    if (channel.peek()) {
      std::ranges::rotate(ring_channels_, ring_channels_.begin() + index);
      return &channel;
    }
    if (has_fifo_packet()) break;
    if (channel_count == 1) spin_count += channel.prefetch_next_packet();
  }
  return nullptr;
}

void ShmEndpoint::remove_channel(const ShmChannel& channel) {
  std::erase(ring_channels_, &channel);
  std::erase_if(foreign_writers_,
                [&](const auto& entry) { return entry.second == channel.get_peer(); });
}

}  // namespace dunlin::shm
