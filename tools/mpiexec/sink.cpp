#include "mpiexec/sink.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/types.hpp"

namespace dunlin::mpiexec {
namespace {

using namespace std::chrono_literals;

constexpr auto flushed_line_timeout = 100ms;
// The rest of such a line is in the writer's buffer, and is late only if the writer lacks a CPU.
constexpr auto buffered_line_timeout = 1s;
constexpr Bytes min_buffer_size = 1_KiB;
constexpr Bytes max_queued_bytes = 4_MiB;

}  // namespace

void Sink::write(Source& source, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  const bool is_buffered = text.size() >= min_buffer_size;
  if (const std::size_t newline = source ? text.find('\n') : text.npos; newline != text.npos) {
    source->is_complete = get_state(*source) == LineState::pending;
    enqueue_chunk(std::exchange(source, nullptr), text.substr(0, newline + 1));
    text.remove_prefix(newline + 1);
  }
  if (const std::size_t newline = text.rfind('\n'); newline != text.npos) {
    enqueue_chunk(nullptr, text.substr(0, newline + 1));
    text.remove_prefix(newline + 1);
  }
  if (text.empty()) return;
  if (!source) source = std::make_shared<Line>(Clock::now() - write_duration_);
  source->is_buffered |= is_buffered;
  enqueue_chunk(source, text);
}

void Sink::close_source(Source& source) {
  const std::scoped_lock lock(mutex_);
  if (source) std::exchange(source, nullptr)->is_abandoned = true;
  flush_queue();
}

void Sink::write_message(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  if (open_line_) emit_chunk(nullptr, "\n");
  emit_chunk(nullptr, message);
}

bool Sink::expire_lines(Clock::time_point polled_at) {
  const std::scoped_lock lock(mutex_);
  time_ = std::max(time_, polled_at - write_duration_);
  flush_queue();
  return !queue_.empty() || (open_line_ && get_state(*open_line_) == LineState::pending);
}

bool Sink::accepts_input(const Source& source) {
  const std::scoped_lock lock(mutex_);
  return queued_bytes_ <= max_queued_bytes || source == open_line_;
}

Sink::LineState Sink::get_state(const Line& line) const {
  if (line.is_complete) return LineState::complete;
  const Clock::duration timeout = line.is_buffered ? buffered_line_timeout : flushed_line_timeout;
  return line.is_abandoned || time_ > line.started_at + timeout ? LineState::expired
                                                                : LineState::pending;
}

// The state of the open line together with the lines that have interrupted it. If one of those
// never completes, the ranks are writing parts of one row in sequence.
Sink::LineState Sink::get_interleaving_state() const {
  const LineState own_state = get_state(*open_line_);
  if (own_state != LineState::complete || open_line_->is_buffered) return own_state;
  for (const Chunk& chunk : queue_) {
    if (chunk.line == open_line_ && chunk.text.ends_with('\n')) break;
    const LineState state = chunk.line ? get_state(*chunk.line) : LineState::complete;
    if (state != LineState::complete) return state;
  }
  return LineState::complete;
}

void Sink::enqueue_chunk(const std::shared_ptr<Line>& line, std::string_view text) {
  if (queue_.empty() && (!open_line_ || open_line_ == line)) return emit_chunk(line, text);
  if (queue_.empty() || queue_.back().line != line) queue_.emplace_back(line);
  queue_.back().text += text;
  queued_bytes_ += text.size();
  flush_queue();
}

void Sink::flush_queue() {
  while (!queue_.empty()) {
    auto next = queue_.begin();
    if (open_line_ && next->line != open_line_) {
      const LineState state = get_interleaving_state();
      if (state == LineState::pending) return;
      if (state == LineState::complete) next = std::ranges::find(queue_, open_line_, &Chunk::line);
    }
    emit_chunk(next->line, next->text);
    queued_bytes_ -= next->text.size();
    queue_.erase(next);
  }
}

void Sink::emit_chunk(const std::shared_ptr<Line>& line, std::string_view text) {
  open_line_ = text.ends_with('\n') ? nullptr : line;
  const Clock::time_point start = Clock::now();
  while (!text.empty() && get_error() == 0) {
    const ssize_t written = ::write(fd_, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{fd_, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      error_.store(errno, std::memory_order_relaxed);
    }
  }
  write_duration_ += Clock::now() - start;
}

}  // namespace dunlin::mpiexec
