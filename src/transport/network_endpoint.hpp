// The engine's interface to a network: packets are delivered exactly once, complete, and in the
// order in which one endpoint sent them to another.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/error.hpp"
#include "base/types.hpp"
#include "os/descriptor_relay.hpp"
#include "transport/completion.hpp"
#include "transport/rdma_endpoint.hpp"

namespace dunlin::transport {

class PacketSink {
 public:
  // `packet` is aligned to 8 bytes, and valid during the call, which may send.
  virtual void handle_packet(Proc source, std::uint8_t kind, std::span<const std::byte> packet) = 0;

  // The next chunk of the remainder of the last zero-copy packet from `source`. It is received into
  // the returned buffer, or into a bounce buffer if that is null, before any later packet.
  virtual std::byte* get_remainder_buffer(Proc source, Bytes size) = 0;
  virtual void handle_remainder(Proc source, std::span<const std::byte> remainder) = 0;

  // Reports, once for each peer, that it has terminated unexpectedly or cannot be reached. Packets
  // to and from it are dropped from then on. A poll calls it before any Completion shows the
  // failure.
  virtual void handle_peer_failure(Proc peer, const Error& error) = 0;

  // Packets have arrived for another VCI, and wait until it opens its endpoint and polls that.
  virtual void request_endpoint(int vci_index) = 0;

 protected:
  ~PacketSink() = default;
};

// Selects the NICs that carry a large message.
struct NicPolicy {
  int preferred_nic =
      -1;  // if not negative, the only NIC to use, as an index into the rank's order
  bool is_striping_enabled = true;  // over all of the rank's NICs
  bool is_hashing_enabled =
      false;  // `envelope_hash` selects the first NIC, instead of the VCI index
  std::uint64_t envelope_hash = 0;  // of the message's context, source and tag

  bool operator==(const NicPolicy&) const = default;
};

// The buffer of a rendezvous message, registered for the peer's RDMA. Destroy it under the VCI
// lock.
class Registration {
 public:
  virtual ~Registration() = default;
  // What the peer needs to access the buffer: less than 1 KiB.
  virtual std::span<const std::byte> get_packed_rkey() const = 0;
  // For a receive buffer whose writer has reported its completion. Returns false if all data is in
  // the buffer. Otherwise a later poll calls `on_complete`, unless it reports the writer's failure.
  virtual bool try_await_data(std::function<void()> on_complete) = 0;
};

// Connects one VCI to the VCI of the same index in processes on other nodes. The VCI lock guards
// it.
class NetworkEndpoint {
 public:
  virtual ~NetworkEndpoint() = default;

  // At least 16 KiB + 128.
  virtual Bytes get_max_packet_bytes() const = 0;

  // Whether a few eager packets deliver a message sooner than RTS, CTS and RDMA.
  virtual bool prefers_eager() const = 0;

  // Returns a buffer for one packet, aligned to 8 bytes, or null if none is free until a later
  // `poll`.
  // `commit_packet` must follow at once. It sends the packet; in a burst, the next `poll` does.
  virtual std::byte* reserve_packet(Proc destination, Bytes size) = 0;
  virtual void commit_packet(Proc destination, std::uint8_t kind, Bytes size) = 0;
  // The same for a packet that may wait for a later one to the same peer, or for the next `poll`.
  virtual void commit_deferrable_packet(Proc destination, std::uint8_t kind, Bytes size) = 0;
  // Requires `prefers_eager`, and a reservation of `get_zcopy_packet_bytes`. The packet continues
  // with `data`, which is not copied and must stay valid until `completion`. If `data` is long, the
  // packet carries its first kilobytes, and the remainder is sent separately.
  virtual void commit_zcopy_packet(Proc destination, std::uint8_t kind, Bytes size,
                                   std::span<const std::byte> data, Completion& completion) = 0;
  virtual Bytes get_zcopy_packet_bytes(Bytes size, Bytes data_bytes) const = 0;

  // Returns whether it made progress.
  virtual bool poll(PacketSink& sink) = 0;

  // If it returns true, no poll is needed until `relay` reports an event, apart from a few each
  // second that detect failures.
  virtual bool try_arm_relay(os::DescriptorRelay& relay) = 0;

  // Whether all committed packets have been sent.
  virtual bool is_drained() const = 0;

  // Tells the peers that this process may terminate. Call it between polls until it returns true.
  virtual bool disconnect_peers() = 0;
  // The same for one peer, which may then terminate too. Later traffic reconnects.
  virtual bool disconnect_peer(Proc proc) = 0;
  // Whether a peer has disconnected and terminated. Each call pings it, so call it periodically.
  virtual bool has_terminated(Proc proc) = 0;

  // Drops all traffic with a peer whose failure is already known, and fails its operations.
  virtual void abandon_peer(Proc proc) = 0;
  // Makes `proc` the peer that the failure detector probes even without traffic.
  virtual void monitor_peer(Proc proc) = 0;

  virtual RdmaEndpoint& get_rdma() = 0;

  // Rendezvous. Either the sender registers its buffer and the receiver calls `rdma_read`, or the
  // receiver registers its buffer and the sender calls `rdma_write`. These return null if that
  // method is currently unavailable, or slower.
  virtual std::unique_ptr<Registration> register_send_buffer(std::span<const std::byte> data,
                                                             const NicPolicy& policy) = 0;
  virtual std::unique_ptr<Registration> register_receive_buffer(Proc source,
                                                                std::span<std::byte> buffer,
                                                                const NicPolicy& policy) = 0;
  // A read transfers the first bytes of the registered buffer, and a write all of them. After
  // `completion`, a packet may notify its owner.
  virtual void rdma_read(Proc source, std::span<const std::byte> packed_rkey,
                         std::span<std::byte> destination_buffer, Completion& completion) = 0;
  // Returns the suffix of `data` that is faster to send in that packet.
  virtual std::span<const std::byte> rdma_write(Proc destination,
                                                std::span<const std::byte> packed_rkey,
                                                std::span<const std::byte> data,
                                                Completion& completion) = 0;

  // By the packets' kind. They wrap around.
  std::array<std::uint32_t, 256> sent_packet_counts{};
  std::array<std::uint32_t, 256> received_packet_counts{};
};

}  // namespace dunlin::transport
