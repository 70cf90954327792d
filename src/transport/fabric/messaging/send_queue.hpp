// The send side of an endpoint: it packs packets into datagrams, in a bounded number of buffers.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "transport/fabric/connection/rail_set.hpp"

namespace dunlin::fabric {

class SendQueue;

// An outgoing datagram, or a chunk of a zero-copy packet's remainder.
struct SendBuffer final : WorkRequest {
  SendBuffer(SendQueue& send_queue, Bytes capacity)
      : WorkRequest(Kind::send), send_queue(send_queue), memory(capacity) {}
  ssize_t try_post() override;
  void handle_completion(Bytes received_bytes) override;
  ssize_t post_gathered(LocalBuffer buffer, std::uint64_t flags);

  SendQueue& send_queue;
  RegisteredBuffer memory;
  Bytes size = 0;
  // Sent from the user's buffer, after the first `zcopy_offset` bytes of `memory`.
  std::span<const std::byte> zcopy_data;
  Bytes zcopy_offset = 0;
  transport::Completion* completion = nullptr;
  bool is_remainder = false;
};

class SendQueue {
 public:
  explicit SendQueue(RailSet& rail_set) : rail_set_(rail_set) {}

  // Whether a packet of `size` bytes fits in the peer's open buffer.
  bool can_append(const Peer& peer, Bytes size) const;
  // Returns null if the peer is at its buffer limit. `append_packet` must follow at once.
  std::byte* reserve_packet(Peer& peer, Bytes size);
  // The packet is sent by the next flush of the peer's path.
  static void append_packet(Peer& peer, PacketHeader header);
  // The same for a packet that continues with `head`, and then with `remainder` unless that is
  // empty.
  void append_zcopy_packet(Peer& peer, PacketHeader header, std::span<const std::byte> head,
                           std::span<const std::byte> remainder, transport::Completion& completion);
  // Ignores the buffer limits.
  void send_control_packet(Peer& peer, ControlType control_type,
                           std::span<const std::byte> body = {});

  bool has_work() const { return !completed_.empty(); }
  // Updates the Completions of completed sends.
  void finish_completions();

 private:
  friend SendBuffer;

  bool can_open_buffer(const Peer& peer) const;
  void open_buffer(Peer& peer);
  static std::byte* get_next_body(const Peer& peer);

  RailSet& rail_set_;
  std::deque<SendBuffer> buffers_;
  IntrusiveList<WorkRequest> free_list_;  // the most recently used first
  std::vector<transport::Completion*> completed_;
  Bytes in_use_count_ = 0;
};

}  // namespace dunlin::fabric
