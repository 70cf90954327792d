#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "part/network/stream.hpp"
#include "part/ready_flag_scanner.hpp"

namespace dunlin::part {

// The sending end of a stream. Each call takes the VCI lock.
class StreamSender {
 public:
  StreamSender(Vci& vci, Proc to, const InitMessage& init_message, const ConstBuffer& data,
               Range fragments);
  StreamSender(const StreamSender&) = delete;
  StreamSender& operator=(const StreamSender&) = delete;
  ~StreamSender();

  Vci& get_vci() const { return vci_; }
  // These three need no lock.
  bool uses_messages() const { return uses_messages_.load(std::memory_order_relaxed); }
  bool has_received_cts() const { return cts_round_.load(std::memory_order_relaxed) != 0; }
  const Error* get_size_error() const {
    return has_size_error_.load(std::memory_order_acquire) ? &size_error_ : nullptr;
  }

  // Valid once there is a size error.
  bool is_dropped() const { return is_dropped_; }

  // Sends the ready fragments in and adjacent to `candidates`, until the transport is congested.
  // `ready_flags` are the round's. Returns true if anything was sent.
  bool push_ready(Round round, const ReadyFlag* ready_flags, Range candidates);
  // The same for all fragments. Scans only every few microseconds, unless `force_scan` is set.
  bool push_all(Round round, const ReadyFlag* ready_flags, bool force_scan);
  bool can_send(Round round) const;
  // Whether the round no longer needs the send buffer.
  bool has_sent(Round round);

  // Stops sending permanently. Returns whether the send buffer is no longer needed.
  bool try_abort();

  void handle_packet(const Packet& packet);

 private:
  struct PendingWrite;

  void start_round(Round round, const ReadyFlag* ready_flags);
  Bytes get_max_payload_bytes() const;
  void send_next_fragment();
  void send_as_message();
  void acknowledge_abort_if_idle();
  bool should_use_rdma(Bytes size);

  Vci& vci_;
  const Proc destination_;
  const InitMessage& init_message_;
  const ConstBuffer data_;
  ReadyFlagScanner scanner_;
  Round round_ = 0;
  Range unsent_bytes_;  // taken from the scanner
  std::size_t pending_write_count_ = 0;
  std::deque<Request*> pending_messages_;
  std::atomic<bool> uses_messages_ = false;
  std::optional<transport::RemoteAddress> remote_buffer_;
  std::atomic<Round> cts_round_ = 0;
  std::atomic<bool> has_size_error_ = false;  // a release store publishes the two below
  Error size_error_;
  bool is_dropped_ = false;
  bool is_aborted_ = false;
  bool has_cancelled_messages_ = false;
  bool must_acknowledge_abort_ = false;
};

}  // namespace dunlin::part
