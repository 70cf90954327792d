// Text descriptions of a rank's waits and unfinished operations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/progress/wait.hpp"
#include "tool/source/symbolizer.hpp"

namespace dunlin::tool {

// The calling thread's wait, or its poll.
struct WaitInfo {
  WaitTarget target;
  BlockingPeer blocking_peer;
  bool is_polling = false;
};

struct WaitDescription {
  std::string row;       // for `format_rows`; those of several threads can be joined
  Proc peer = any_proc;  // the awaited process, if there is exactly one
  // Whether something other than a rank could complete the wait: a file or a port.
  bool is_external = false;
};

WaitDescription describe_wait(const WaitInfo& wait_info);

// "<label>: MPI_Recv at main (ring.c:12)", and the details on lines below.
std::string format_rows(std::string_view label, std::string_view rows, Symbolizer& symbolizer);

// Writes to stderr in one write, after the program's pending output.
void print_to_stderr(std::string_view text);
void flush_program_output();

// Descriptions of the first `max_count` items, and the total number of items.
struct TruncatedList {
  std::vector<std::string> lines;
  std::size_t count = 0;
};
TruncatedList list_unreceived_messages(std::size_t max_count);
TruncatedList list_unfinished_requests(std::size_t max_count);

}  // namespace dunlin::tool
