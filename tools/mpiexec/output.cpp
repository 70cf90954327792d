#include "mpiexec/output.hpp"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <thread>

#include "base/error.hpp"
#include "base/types.hpp"

namespace dunlin::mpiexec {
namespace {

using namespace std::chrono_literals;

constexpr auto idle_poll_interval = 100ms;
constexpr auto waiting_poll_interval = 10ms;
constexpr auto background_output_timeout = 1s;

}  // namespace

// Returns the number of bytes read, or 0 at the end of the stream.
ssize_t Output::Stream::forward_once() {
  std::array<char, 64_KiB> buffer;
  const ssize_t length = TEMP_FAILURE_RETRY(read(pipe, buffer.data(), buffer.size()));
  if (length <= 0) return 0;
  std::string_view text(buffer.data(), length);
  std::string labeled_text;
  if (!label.empty()) {
    for (const char character : text) {
      if (!is_mid_line) labeled_text += label;
      labeled_text += character;
      is_mid_line = character != '\n';
    }
    text = labeled_text;
  }
  for (std::string_view unwritten = text; file >= 0 && !unwritten.empty();) {
    const ssize_t written_bytes =
        TEMP_FAILURE_RETRY(write(file, unwritten.data(), unwritten.size()));
    if (written_bytes < 0) file_error->store(errno, std::memory_order_relaxed);
    unwritten.remove_prefix(written_bytes < 0 ? unwritten.size() : written_bytes);
  }
  if (!sink) return length;
  sink->write(source, text);
  // Once the reader has closed its end, the rank gets SIGPIPE, as it would without the relay.
  return sink->get_error() == EPIPE ? 0 : length;
}

void Output::Stream::drain_and_close() {
  int unread_bytes = 0;
  ioctl(pipe, FIONREAD, &unread_bytes);
  for (ssize_t length = 1; unread_bytes > 0 && length > 0;
       unread_bytes -= static_cast<int>(length)) {
    length = forward_once();
  }
  if (sink) sink->close_source(source);
  if (file >= 0 && close(file) != 0) file_error->store(errno, std::memory_order_relaxed);
  close(std::exchange(pipe, -1));
}

Output::Output() {
  struct stat out{};
  struct stat err{};
  has_shared_output_file_ = fstat(1, &out) == 0 && fstat(2, &err) == 0 &&
                            out.st_dev == err.st_dev && out.st_ino == err.st_ino;
  // The remaining descriptors are reserved for client sockets and shared memory.
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  max_pipe_fd_ = static_cast<int>(std::min<rlim_t>(file_limit.rlim_cur, 1024) / 2);
}

os::Fd Output::add_stream(Sink& sink, const std::string& path_pattern, const OutputOptions& options,
                          const RankIdentity& identity) {
  const std::string label = expand_rank_pattern(options.label, identity);
  const std::string path = expand_rank_pattern(path_pattern, identity);
  os::Fd file = path.empty() ? os::Fd() : open_output_file(path, opened_paths_.insert(path).second);
  std::array<int, 2> pipe_fds{};
  if (pipe2(pipe_fds.data(), O_CLOEXEC) != 0) {
    fail_with_errno(ErrorClass::spawn, "cannot create a pipe for a rank's output (see ulimit -n)");
  }
  if (pending_streams_.empty()) epoll_ = os::Fd(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.events = EPOLLIN, .data = {.u64 = pending_streams_.size()}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, pipe_fds[0], &event) != 0) {
    fail_with_errno(ErrorClass::spawn, "cannot add a rank's output pipe to epoll (see ulimit -n)");
  }
  pending_streams_.push_back({.pipe = pipe_fds[0],
                              .sink = path.empty() || options.should_copy_files ? &sink : nullptr,
                              .file = file.release(),
                              .file_error = &file_error_,
                              .label = label});
  return os::Fd(pipe_fds[1]);
}

std::array<os::Fd, 2> Output::add_rank(const OutputOptions& options, const RankIdentity& identity) {
  if (!pending_streams_.empty() && pending_streams_.back().pipe >= max_pipe_fd_) {
    start_relay_with_private_fd_table();
  }
  os::Fd out = add_stream(stdout_sink_, options.stdout_path, options, identity);
  const bool is_same_destination = options.stdout_path == options.stderr_path &&
                                   (has_shared_output_file_ || !options.stdout_path.empty());
  os::Fd err = options.should_merge_stderr || is_same_destination
                   ? os::Fd(fcntl(out.get(), F_DUPFD_CLOEXEC, 0))
                   : add_stream(has_shared_output_file_ ? stdout_sink_ : stderr_sink_,
                                options.stderr_path, options, identity);
  return {std::move(out), std::move(err)};
}

void Output::start_relay() {
  std::erase_if(relays_,
                [](auto& relay) { return relay.wait_for(0s) == std::future_status::ready; });
  if (pending_streams_.empty()) return;
  relays_.push_back(std::async(std::launch::async, &Output::relay_streams, this, epoll_.release(),
                               std::exchange(pending_streams_, {})));
}

// ulimit -n applies per descriptor table, and a thread can unshare its table. Each full batch of
// pipes moves to such a thread, so that the limit does not restrict the job size.
void Output::start_relay_with_private_fd_table() {
  std::promise<bool> unshared;
  std::future<bool> unshared_future = unshared.get_future();
  auto thread_function = [this, epoll = epoll_.get(), streams = pending_streams_,
                          unshared = std::move(unshared)]() mutable {
    // Containers tend to deny the first call, and kernels before 5.9 lack the second.
    unshared.set_value(unshare(CLONE_FILES) == 0 ||
                       syscall(SYS_close_range, ~0U, ~0U, CLOSE_RANGE_UNSHARE) == 0);
    relay_streams(epoll, std::move(streams));
  };
  relays_.push_back(std::async(std::launch::async, std::move(thread_function)));
  if (unshared_future.get()) {
    for (const Stream& stream : pending_streams_) {
      close(stream.pipe);
      if (stream.file >= 0) close(stream.file);
    }
    close(epoll_.get());
  }
  epoll_.release();
  pending_streams_.clear();
}

// epoll lists the pipes in the order in which they were written, which poll does not report.
void Output::relay_streams(int epoll_fd, std::vector<Stream> streams) {
  const os::Fd epoll(epoll_fd);
  std::vector<epoll_event> events(streams.size());
  bool is_waiting = false;
  for (std::size_t open_count = streams.size(); open_count > 0;) {
    const Clock::time_point polled_at = Clock::now();
    if (polled_at > deadline_.load(std::memory_order_relaxed)) break;
    const auto timeout = is_waiting ? waiting_poll_interval : idle_poll_interval;
    const int event_count = epoll_wait(epoll.get(), events.data(), static_cast<int>(events.size()),
                                       static_cast<int>(timeout.count()));
    int blocked_count = 0;
    for (const epoll_event& event : std::span(events).first(std::max(event_count, 0))) {
      Stream& stream = streams[event.data.u64];
      if (stream.sink && !stream.sink->accepts_input(stream.source)) {
        ++blocked_count;
      } else if (stream.forward_once() == 0) {
        epoll_ctl(epoll.get(), EPOLL_CTL_DEL, stream.pipe, nullptr);
        stream.drain_and_close();
        --open_count;
      }
    }
    if (blocked_count > 0 && blocked_count == event_count) std::this_thread::sleep_for(1ms);
    is_waiting = stdout_sink_.expire_lines(polled_at);
    is_waiting |= stderr_sink_.expire_lines(polled_at);
  }
  for (Stream& stream : streams) {
    if (stream.pipe >= 0) stream.drain_and_close();
  }
}

int Output::finish(std::string_view exit_message) {
  start_relay();
  deadline_.store(Clock::now() + background_output_timeout, std::memory_order_relaxed);
  for (const std::future<void>& relay : relays_) relay.wait();
  if (!exit_message.empty()) {
    (has_shared_output_file_ ? stdout_sink_ : stderr_sink_).write_message(exit_message);
  }
  if (const int error = file_error_.load(std::memory_order_relaxed)) return error;
  return stdout_sink_.get_error() == EPIPE ? 0 : stdout_sink_.get_error();
}

}  // namespace dunlin::mpiexec
