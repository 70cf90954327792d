// The launcher's stdout or stderr. It writes the ranks' bytes in arrival order, with one exception:
// concurrently written lines that all complete within a short timeout are not interleaved.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace dunlin::mpiexec {

using Clock = std::chrono::steady_clock;

class Sink {
  struct Line;

 public:
  // The state of one writer: its incomplete line, if any.
  using Source = std::shared_ptr<Line>;

  explicit Sink(int fd) : fd_(fd) {}

  void write(Source& source, std::string_view text);
  void close_source(Source& source);
  // Writes a message of the launcher, on a line of its own.
  void write_message(std::string_view message);

  // Expires the lines that had timed out at `polled_at`; all pipes must have been read since then.
  // Returns whether any line is still pending.
  bool expire_lines(Clock::time_point polled_at);
  // False while too much is queued, except for the source that the queue waits for.
  bool accepts_input(const Source& source);

  int get_error() const { return error_.load(std::memory_order_relaxed); }

 private:
  enum class LineState { pending, complete, expired };

  struct Line {
    Clock::time_point started_at;
    bool is_buffered = false;  // a full buffer has split it, and not a flush
    bool is_complete = false;
    bool is_abandoned = false;
  };

  struct Chunk {
    std::shared_ptr<Line> line;  // null if `text` consists of complete lines
    std::string text;
  };

  LineState get_state(const Line& line) const;
  LineState get_interleaving_state() const;
  void enqueue_chunk(const std::shared_ptr<Line>& line, std::string_view text);
  void flush_queue();
  void emit_chunk(const std::shared_ptr<Line>& line, std::string_view text);

  const int fd_;
  std::atomic<int> error_ = 0;
  std::mutex mutex_;
  std::shared_ptr<Line> open_line_;  // the incomplete line at the end of the output
  std::deque<Chunk> queue_;
  std::size_t queued_bytes_ = 0;

  // Timeouts exclude the time spent in write(2), in which a slow reader blocks the ranks too.
  Clock::duration write_duration_{};
  Clock::time_point time_;
};

}  // namespace dunlin::mpiexec
