#pragma once

#include <cstdint>
#include <cstring>

#include "datatype/buffer.hpp"
#include "memory/shared_copy.hpp"
#include "transport/capabilities.hpp"
#include "transport/network_endpoint.hpp"
#include "transport/payload.hpp"
#include "transport/shm/queues/shm_channel.hpp"

namespace dunlin::transport {

// An ordered, reliable packet stream between one VCI and the same VCI of a peer. It is a concrete
// class: a packet to a shared-memory ring is written inline, and the network is one virtual call
// away. Each `try_` function returns false, and sends nothing, if the transport is full.
class Channel {
 public:
  Channel(shm::ShmEndpoint& endpoint, shm::LocalPeer& local_peer, Proc peer, bool is_foreign);
  Channel(NetworkEndpoint& endpoint, Proc peer);

  const ChannelCapabilities& get_capabilities() const { return capabilities_; }
  // That of a network channel has no ring and no LocalPeer, so fast paths need no transport test.
  shm::ShmChannel& get_shm() { return shm_; }
  const shm::ShmChannel& get_shm() const { return shm_; }
  // For a channel with zero copy or RDMA.
  NetworkEndpoint& get_network() const { return *network_; }

  // Null if the transport is full. Otherwise `commit` must follow before any other call.
  std::byte* reserve(Bytes size) {
    return shm_.has_outgoing_ring() ? shm_.reserve_in_ring(size) : reserve_without_ring(size);
  }
  [[gnu::always_inline]] void commit(std::uint8_t kind, Bytes size) {
    shm_.has_outgoing_ring() ? shm_.commit_to_ring(kind, size) : commit_without_ring(kind, size);
  }

  // A network may delay a packet that `is_deferrable`, to send it together with a later one.
  bool try_send_packet(std::uint8_t kind, ByteSpan header, ByteSpan payload = {},
                       bool is_deferrable = false) {
    const Bytes size = header.size() + payload.size();
    std::byte* body = reserve(size);
    if (!body) return false;
    // This core reads a network packet again, so non-temporal stores must not write it.
    if (payload.size() >= min_tuned_copy_bytes && network_) {
      copy_to_local(body + header.size(), payload.data(), payload.size());
    } else {
      copy_to_shared(body + header.size(), payload.data(), payload.size());
    }
    copy_bytes(body, header.data(), header.size());
    is_deferrable&& network_ ? network_->commit_deferrable_packet(peer_, kind, size)
                             : commit(kind, size);
    return true;
  }

  // Sends `size` bytes of the packed form of `data`, from `offset` on, in the layout of
  // payload.hpp.
  [[gnu::always_inline]] bool try_send_fragment(std::uint8_t kind, ByteSpan header,
                                                const ConstBuffer& data, Bytes offset, Bytes size) {
    const Bytes fragment_offset = get_fragment_offset(header.size(), size);
    const Bytes packet_bytes = fragment_offset + size;
    std::byte* body = reserve(packet_bytes);
    if (!body) return false;
    if (fragment_offset == first_line_bytes) {
      // The receiver of a later fragment is still copying an earlier one, and not polling this
      // line.
      if (offset > 0) prefetch_for_write(body);
      pack_fragment(data, offset, {body + fragment_offset, size});
    } else {
      pack(data, offset, {body + fragment_offset, size});
    }
    std::memcpy(body, header.data(), header.size());
    commit(kind, packet_bytes);
    return true;
  }

  // The state of a message that is sent in fragments.
  struct Pipeline {
    Bytes total_bytes = 0;
    Bytes sent_bytes = 0;
    shm::BounceBufferRange bounce_buffer{};
  };
  // Prepares for a stream of fragments, which a private ring serves best.
  void prepare_streaming();
  // Sends the next fragment of `data`, and advances `pipeline`.
  bool try_send_next_fragment(std::uint8_t kind, ByteSpan header, const ConstBuffer& data,
                              Pipeline& pipeline);
  // With `has_eager_pipeline`: sends all fragments of `data` or none, so that the message never
  // depends on a later call of its sender. Fragments after the first have `next_header`.
  bool try_send_all_fragments(std::uint8_t first_kind, ByteSpan first_header,
                              std::uint8_t next_kind, ByteSpan next_header,
                              const ConstBuffer& data);

  // Wakes the progress thread of a local peer. Returns false for a network peer, which only a
  // packet can wake.
  bool try_wake_progress_thread() const;
  // Whether the peer has finalized MPI. On a network, periodic calls are what detects it.
  bool is_peer_finalized() const;

 private:
  std::byte* reserve_without_ring(Bytes size);
  void commit_without_ring(std::uint8_t kind, Bytes size);
  void pack_fragment(const ConstBuffer& data, Bytes offset, std::span<std::byte> fragment) const;
  bool try_send_from_pipeline(std::uint8_t kind, ByteSpan header, const ConstBuffer& data,
                              Pipeline& pipeline);

  shm::ShmChannel shm_;
  NetworkEndpoint* network_ = nullptr;
  Proc peer_;
  ChannelCapabilities capabilities_;
};

}  // namespace dunlin::transport
