#include "transport/fabric/tcp/stream.hpp"

#include <rdma/fabric.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "transport/fabric/tcp/tuning.hpp"

namespace dunlin::fabric::tcp {
namespace {

bool is_transient(int error) {
  return error == EAGAIN || error == EINTR || error == ENOBUFS || error == ENOMEM;
}

ssize_t send_segments(int fd, std::span<iovec> segments, Bytes size) {
  if (size > tuning::max_small_frame_bytes) {
    const msghdr message{.msg_iov = segments.data(), .msg_iovlen = segments.size()};
    return sendmsg(fd, &message, MSG_NOSIGNAL);
  }
  std::array<std::byte, tuning::max_small_frame_bytes> frame;  // NOLINT(*-member-init): filled here
  void* end = frame.data();
  for (const iovec& segment : segments) end = mempcpy(end, segment.iov_base, segment.iov_len);
  return send(fd, frame.data(), size, MSG_NOSIGNAL);
}

ssize_t receive_segments(int fd, std::span<std::byte> first, std::span<std::byte> second) {
  if (first.empty()) return recv(fd, second.data(), second.size(), 0);
  std::array<iovec, 2> segments{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{.msg_iov = segments.data(), .msg_iovlen = segments.size()};
  return recvmsg(fd, &message, 0);
}

}  // namespace

void Stream::send(const Operation& operation) {
  if (can_send_ && send_queue_.empty() && try_write(operation)) return finish_send(operation);
  send_queue_.push_back(operation);
  if (!can_send_) fail_operations(send_queue_);
}

void Stream::flush_sends() {
  for (; !send_queue_.empty() && try_write(send_queue_.front()); send_queue_.pop_front()) {
    finish_send(send_queue_.front());
  }
}

// Returns whether the frame is complete.
bool Stream::try_write(const Operation& operation) {
  std::array<iovec, 1 + max_segment_count> segments;  // NOLINT(*-member-init): filled below
  Bytes segment_count = 0;
  Bytes skipped_bytes = sent_bytes_;
  const auto add_segment = [&](iovec segment) {
    const Bytes offset = std::min(skipped_bytes, segment.iov_len);
    skipped_bytes -= offset;
    if (offset == segment.iov_len) return;
    segments[segment_count++] = {static_cast<std::byte*>(segment.iov_base) + offset,
                                 segment.iov_len - offset};
  };
  add_segment({const_cast<FrameHeader*>(&operation.header), sizeof(FrameHeader)});
  const Bytes payload_bytes = operation.header.get_payload_bytes();
  if (payload_bytes > 0) std::ranges::for_each(operation.segments, add_segment);

  const Bytes frame_bytes = sizeof(FrameHeader) + payload_bytes;
  const ssize_t size = send_segments(socket_.get(), std::span(segments).first(segment_count),
                                     frame_bytes - sent_bytes_);
  if (size < 0 && !is_transient(errno)) end_sends();
  if (size < 0 || (sent_bytes_ += size) < frame_bytes) return false;
  sent_bytes_ = 0;
  return true;
}

void Stream::finish_send(const Operation& operation) {
  if (operation.header.needs_response) {
    awaiting_response_.push_back(operation);
  } else if (operation.context) {
    completions_.push_back({operation.context});
  } else if (operation.is_read_response) {
    buffers_.release_region(operation.header.key);
  }
}

void Stream::fail_operations(std::list<Operation>& operations) {
  for (const Operation& operation : std::exchange(operations, {})) {
    if (!operation.context) continue;
    completions_.push_back({.context = operation.context, .error = ECONNRESET});
  }
}

// What the peer has sent can still be received.
void Stream::end_sends() {
  can_send_ = false;
  shutdown(socket_.get(), SHUT_WR);
  fail_operations(send_queue_);
}

void Stream::end_connection() {
  has_ended_ = true;
  fail_operations(awaiting_response_);
  end_sends();
  if (destination_ && header_.opcode == Opcode::message) {
    buffers_.post_receive(*destination_);
  } else if (destination_ && destination_->context) {
    completions_.push_back({.context = destination_->context, .error = ECONNRESET});
  }
  destination_.reset();
  header_bytes_ = 0;
  missing_payload_ = {};
}

void Stream::revoke_region(std::uint64_t key) {
  const auto reads_region = [&](const Operation& operation) {
    return operation.is_read_response && operation.header.key == key;
  };
  if ((destination_ && header_.opcode == Opcode::write && header_.key == key) ||
      std::ranges::any_of(send_queue_, reads_region)) {
    end_connection();
  }
}

// A read continues into the buffer that the next message will take, which then needs no copy. After
// a long payload it takes only a header, since another long one often follows.
bool Stream::receive() {
  if (is_stalled()) {
    if (!try_begin_frame()) return false;
    consume_bytes(std::exchange(backlog_, {}));
  }
  bool has_read = false;
  for (int i = 0; i < tuning::max_reads_per_poll && !is_stalled() && !has_ended_; ++i) {
    const bool is_long = destination_ && header_.size > tuning::read_ahead_bytes;
    const std::span ahead =
        buffers_.peek_receive(is_long ? sizeof header_ : tuning::read_ahead_bytes);
    // Between frames, `header_` is that of the last one.
    const bool expects_small_frame =
        header_bytes_ == 0 && header_.size <= tuning::max_small_frame_bytes && !ahead.empty();
    const std::span missing = expects_small_frame ? std::span<std::byte>() : get_missing_bytes();
    const ssize_t size = receive_segments(socket_.get(), missing, ahead);
    if (size == 0 || (size < 0 && !is_transient(errno))) end_connection();
    if (size <= 0) break;
    has_read = true;
    const Bytes filled_bytes = std::min<Bytes>(size, missing.size());
    advance_frame(filled_bytes);
    consume_bytes(ahead.first(size - filled_bytes));
    if (std::cmp_less(size, missing.size() + ahead.size())) break;
  }
  return has_read;
}

// The rest of the header or of the payload.
std::span<std::byte> Stream::get_missing_bytes() {
  return destination_ ? missing_payload_
                      : std::as_writable_bytes(std::span(&header_, 1)).subspan(header_bytes_);
}

void Stream::advance_frame(Bytes size) {
  if (destination_) return advance_payload(size);
  if ((header_bytes_ += size) == sizeof header_) try_begin_frame();
}

void Stream::consume_bytes(std::span<const std::byte> bytes) {
  while (!bytes.empty() && !has_ended_) {
    if (is_stalled()) return backlog_.assign_range(bytes);
    const std::span missing = get_missing_bytes();
    const Bytes size = std::min(bytes.size(), missing.size());
    if (missing.data() != bytes.data()) std::memmove(missing.data(), bytes.data(), size);
    bytes = bytes.subspan(size);
    advance_frame(size);
  }
}

bool Stream::try_begin_frame() {
  destination_ = find_destination();
  if (destination_ && destination_->memory.size() < header_.get_payload_bytes()) end_connection();
  if (!destination_) return false;
  stalled_poll_count_ = 0;
  missing_payload_ = destination_->memory.first(header_.get_payload_bytes());
  advance_payload(0);
  return true;
}

// An invalid frame ends the connection. The memory of a read is its source.
std::optional<PostedBuffer> Stream::find_destination() {
  switch (header_.opcode) {
    case Opcode::message:
      return buffers_.take_receive();
    case Opcode::tagged_message:
      if (auto buffer = buffers_.take_tagged_receive(header_.key)) return buffer;
      if (++stalled_poll_count_ <= tuning::max_stalled_poll_count) return std::nullopt;
      unexpected_message_.resize(header_.size);
      return PostedBuffer{unexpected_message_};
    case Opcode::write:
    case Opcode::read: {
      const auto access = header_.opcode == Opcode::read ? FI_REMOTE_READ : FI_REMOTE_WRITE;
      const auto memory =
          buffers_.acquire_region(header_.key, header_.offset, header_.size, access);
      if (memory) return PostedBuffer{*memory};
      break;
    }
    case Opcode::response: {
      if (awaiting_response_.empty()) break;
      const Operation operation = awaiting_response_.front();
      awaiting_response_.pop_front();
      const Bytes size = operation.header.opcode == Opcode::read ? operation.header.size : 0;
      return PostedBuffer{{static_cast<std::byte*>(operation.segments[0].iov_base), size},
                          operation.context};
    }
    case Opcode::hello:
      break;
  }
  end_connection();
  return std::nullopt;
}

void Stream::advance_payload(Bytes size) {
  missing_payload_ = missing_payload_.subspan(size);
  if (missing_payload_.empty()) finish_frame();
}

void Stream::finish_frame() {
  const PostedBuffer destination = *std::exchange(destination_, std::nullopt);
  header_bytes_ = 0;
  if (destination.context) {
    completions_.push_back({destination.context, header_.size});
  } else if (header_.opcode == Opcode::tagged_message) {
    buffers_.add_unexpected_message(header_.key, std::exchange(unexpected_message_, {}));
  } else if (header_.opcode == Opcode::write) {
    buffers_.release_region(header_.key);
  }
  if (!header_.needs_response) return;
  const bool is_read = header_.opcode == Opcode::read;
  const std::uint32_t size = is_read ? header_.size : 0;
  send({.header = {.opcode = Opcode::response, .size = size, .key = header_.key},
        .segments = {{{destination.memory.data(), size}}},
        .is_read_response = is_read});
}

}  // namespace dunlin::fabric::tcp
