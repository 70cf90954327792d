#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "transport/network_endpoint.hpp"
#include "transport/shm/queues/shm_channel.hpp"

namespace dunlin::shm {

// What the ShmEndpoints of one process share.
struct ShmResources {
  Proc self;
  LocalPeer& local_self;
  Heap& heap;
  std::atomic<std::uint32_t>& outgoing_ring_count;
  bool is_oversubscribed;
};

// Identifies the writers of a receive FIFO.
class ChannelResolver {
 public:
  // Registers the process of another job that has this address.
  virtual Proc add_foreign_process(std::string_view address) = 0;
  // Connects on first use. Null if the packets of `peer` are to be dropped.
  virtual ShmChannel* resolve_channel(Proc peer) = 0;

 protected:
  ~ChannelResolver() = default;
};

// One VCI's end of the shared-memory transport: its receive FIFO, the channels that have an
// incoming ring, and its bounce buffers. The VCI's lock guards it.
class ShmEndpoint {
 public:
  ShmEndpoint(const ShmResources& resources, int vci_index);

  const ShmResources& get_resources() const { return resources_; }
  int get_vci_index() const { return vci_index_; }
  BounceBufferPool& get_bounce_buffers(Bytes message_bytes) {
    return message_bytes <= queue_tuning::small_bounce_buffer_bytes ? small_bounce_buffers_
                                                                    : large_bounce_buffers_;
  }

  bool has_fifo_packet() const { return fifo_.peek() != nullptr; }
  void poll_fifo(ChannelResolver& resolver, transport::PacketSink& sink);
  // Unblocks the FIFO if `writer` terminated while writing to it. Call it until it returns true.
  bool try_discard_reservation(WriterId writer, auto is_live_writer_reserving) {
    return fifo_.try_discard_reservation(writer, padding_kind, is_live_writer_reserving);
  }

  // Calls `visitor` for each channel whose ring has a packet, until it returns false. The channels
  // after that one are then visited first by the next call.
  void for_each_ready_ring(auto visitor) {
    for (auto next = ring_channels_.begin(); next != ring_channels_.end();) {
      ShmChannel& channel = **next++;
      if (!channel.peek() || visitor(channel)) continue;
      std::ranges::rotate(ring_channels_, next);
      return;
    }
  }

  ShmChannel* get_first_ring_channel() const {
    return ring_channels_.empty() ? nullptr : ring_channels_.front();
  }
  // Spins round-robin for a ring with a packet, and makes its channel the first. Starts after the
  // first channel unless `should_retry_first`. Gives up when the FIFO has a packet.
  ShmChannel* find_ready_ring(bool should_retry_first, Bytes max_spin_count);

  void remove_channel(const ShmChannel& channel);

 private:
  std::vector<ShmChannel*> ring_channels_;
  ReceiveFifoReader fifo_;
  BounceBufferPool small_bounce_buffers_;
  BounceBufferPool large_bounce_buffers_;
  std::unordered_map<WriterId, Proc> foreign_writers_;
  const ShmResources resources_;
  const int vci_index_;
};

}  // namespace dunlin::shm
