// The receive side of an endpoint: it drops datagrams without the job's key, restores the order of
// each peer's datagrams, and receives the remainders of zero-copy packets.
#pragma once

#include <optional>
#include <vector>

#include "base/pooled_buffer.hpp"
#include "transport/fabric/connection/rail_set.hpp"
#include "transport/network_endpoint.hpp"

namespace dunlin::fabric {

class ReceiveQueue {
 public:
  class DatagramHandler {
   public:
    virtual void handle_datagram(Peer& source, std::span<const std::byte> datagram) = 0;

   protected:
    ~DatagramHandler() = default;
  };

  explicit ReceiveQueue(RailSet& rail_set) : rail_set_(rail_set) {}

  // Posts the receives of remainders.
  void begin_poll(transport::PacketSink& sink);
  // The peer's next sequence number is the remainder of a packet, on `rail`. The next `begin_poll`
  // asks the sink for its buffer, so that a program that has probed for the message can post its
  // receive first.
  void expect_remainder(Peer& source, Rail& rail, Bytes size);

  bool has_work() const {
    return !rail_set_.completed_receives.empty() || !from_unknown_senders_.empty();
  }
  // Delivers completed receives. Returns whether there were any.
  bool deliver_completed(DatagramHandler& handler);

 private:
  struct ZcopyReceive final : WorkRequest {
    ZcopyReceive(ReceiveQueue& receive_queue, Peer& source, Rail& rail, Bytes size,
                 Bytes remaining_bytes)
        : WorkRequest(Kind::tagged_receive),
          receive_queue(receive_queue),
          source(source),
          rail(rail),
          size(size),
          remaining_bytes(remaining_bytes) {
      vci_index = receive_queue.rail_set_.get_vci_index();
    }
    ssize_t try_post() override;
    void handle_completion(Bytes completed_bytes) override;

    ReceiveQueue& receive_queue;
    Peer& source;
    Rail& rail;
    Bytes size;  // of this chunk
    Bytes remaining_bytes;
    Bytes received_bytes = 0;
    std::byte* destination = nullptr;
    PooledBuffer bounce_buffer;
  };

  void deliver_datagram(DatagramPtr buffer, DatagramHandler& handler);
  void deliver_remainder(std::unique_ptr<ZcopyReceive> receive, DatagramHandler& handler);
  static void deliver_reordered(Peer& peer, DatagramHandler& handler);
  bool accept_datagram(std::span<const std::byte> datagram, DatagramHandler& handler);

  RailSet& rail_set_;
  transport::PacketSink* sink_ = nullptr;  // of the last `begin_poll`
  IntrusiveList<WorkRequest> unposted_;
  // Datagrams from processes of another job whose addresses have not been received yet.
  std::vector<std::vector<std::byte>> from_unknown_senders_;
};

}  // namespace dunlin::fabric
