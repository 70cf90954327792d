#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "part/arrival_counters.hpp"
#include "part/network/stream.hpp"

namespace dunlin::part {

// The receiving end of a stream. Each call takes the VCI lock.
class StreamReceiver {
 public:
  StreamReceiver(Vci& vci, Proc from, const InitMessage& init_message, ArrivalCounters& arrivals);
  StreamReceiver(const StreamReceiver&) = delete;
  StreamReceiver& operator=(const StreamReceiver&) = delete;
  ~StreamReceiver();

  Vci& get_vci() const { return vci_; }
  void start_round(Round round);
  void handle_packet(const Packet& packet, std::span<const std::byte> payload);
  // Counts the ranges whose messages have arrived. Stores a failed one's error in `failure`.
  bool finish_messages(std::optional<Error>& failure);
  // Stops receiving permanently. Returns whether the sender can no longer write to the buffer.
  bool try_abort(bool has_sender_failed);

 private:
  struct PendingMessage {
    Request* receive;
    Range bytes;
  };

  struct EarlyPacket {
    Packet packet;
    std::vector<std::byte> payload;
  };

  Vci& vci_;
  const Proc source_;
  const std::uint64_t id_;
  ArrivalCounters& arrivals_;
  bool is_aborted_ = false;
  bool is_abort_acknowledged_ = false;
  Round round_ = 0;
  Round cts_round_ = 0;
  Packet::Placement placement_ = Packet::Placement::none;
  std::deque<EarlyPacket> early_packets_;
  std::deque<PendingMessage> pending_messages_;
  std::unique_ptr<transport::MemoryRegion> registration_;
};

}  // namespace dunlin::part
