// Relays the ranks' output on separate threads, so that a slow reader blocks the ranks but not the
// launcher's event loop.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "mpiexec/rank_identity.hpp"
#include "mpiexec/sink.hpp"
#include "os/fd.hpp"

namespace dunlin::mpiexec {

class Output {
 public:
  Output();

  // Returns the write ends of a new rank's stdout and stderr pipes.
  std::array<os::Fd, 2> add_rank(const OutputOptions& options, const RankIdentity& identity);
  // Starts relaying for the ranks added so far.
  void start_relay();
  // Relays the remaining output, then prints `exit_message` on stderr. Background processes of the
  // ranks get a timeout to close their output. Returns an errno value if output was lost.
  int finish(std::string_view exit_message);

 private:
  struct Stream {
    int pipe;
    Sink* sink;  // null if it goes only to `file`
    int file = -1;
    std::atomic<int>* file_error;
    std::string label;
    bool is_mid_line = false;
    Sink::Source source;

    ssize_t forward_once();
    void drain_and_close();
  };

  os::Fd add_stream(Sink& sink, const std::string& path_pattern, const OutputOptions& options,
                    const RankIdentity& identity);
  void start_relay_with_private_fd_table();
  void relay_streams(int epoll_fd, std::vector<Stream> streams);

  Sink stdout_sink_{1};
  Sink stderr_sink_{2};
  bool has_shared_output_file_ = false;  // then one pipe keeps stdout and stderr in order
  std::set<std::string> opened_paths_;
  std::atomic<int> file_error_ = 0;
  int max_pipe_fd_ = 0;
  std::vector<Stream> pending_streams_;
  os::Fd epoll_;  // monitors `pending_streams_`
  std::vector<std::future<void>> relays_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
};

}  // namespace dunlin::mpiexec
