// The frames of one established connection. Payloads move between the socket and their own buffers,
// apart from read-ahead. A connection that ends is not reopened, since data may have
// been lost.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "os/fd.hpp"
#include "transport/fabric/tcp/buffer_table.hpp"
#include "transport/fabric/tcp/frame.hpp"

namespace dunlin::fabric::tcp {

constexpr Bytes max_segment_count = 3;

struct Operation {
  FrameHeader header;
  // The payload, or in the first segment the destination of a read.
  std::array<iovec, max_segment_count> segments{};
  void* context = nullptr;  // null for a response, which has no completion
  bool is_read_response = false;
};

class Stream {
 public:
  Stream(os::Fd socket, BufferTable& buffers, CompletionQueue& completions)
      : socket_(std::move(socket)), buffers_(buffers), completions_(completions) {}

  int get_fd() const { return socket_.get(); }

  // Queues what the socket does not accept.
  void send(const Operation& operation);
  void flush_sends();
  bool has_queued_sends() const { return !send_queue_.empty(); }

  // Returns whether it read any data.
  bool receive();
  // Whether a frame waits for a receive to be posted.
  bool is_stalled() const { return header_bytes_ == sizeof header_ && !destination_; }

  // Ends the connection if a frame in progress accesses the region of `key`.
  void revoke_region(std::uint64_t key);
  // All operations have then completed.
  bool has_ended() const { return has_ended_; }
  // Requires `has_ended`.
  void close_socket() { socket_ = {}; }

 private:
  bool try_write(const Operation& operation);
  void finish_send(const Operation& operation);
  void fail_operations(std::list<Operation>& operations);
  void end_sends();
  void end_connection();

  std::span<std::byte> get_missing_bytes();
  void advance_frame(Bytes size);
  void consume_bytes(std::span<const std::byte> bytes);
  bool try_begin_frame();
  std::optional<PostedBuffer> find_destination();
  void advance_payload(Bytes size);
  void finish_frame();

  os::Fd socket_;
  BufferTable& buffers_;
  CompletionQueue& completions_;
  bool has_ended_ = false;

  std::list<Operation> send_queue_;
  Bytes sent_bytes_ = 0;  // of the frame in progress
  bool can_send_ = true;
  std::list<Operation> awaiting_response_;

  FrameHeader header_{};
  Bytes header_bytes_ = 0;                   // received so far
  std::optional<PostedBuffer> destination_;  // of the frame in progress
  std::span<std::byte> missing_payload_;
  int stalled_poll_count_ = 0;
  std::vector<std::byte> backlog_;  // read ahead of a stalled frame
  std::vector<std::byte> unexpected_message_;
};

}  // namespace dunlin::fabric::tcp
