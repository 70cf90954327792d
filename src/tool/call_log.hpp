// Records the MPI calls of this process, for the report and the trace. Each thread has a log of its
// own, whose lock is contended only when the job fails.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/envelope.hpp"
#include "os/clock.hpp"
#include "tool/call_observer.hpp"

namespace dunlin::tool {

struct CountAndSum {
  std::uint64_t count = 0;
  std::uint64_t sum = 0;

  void add(std::uint64_t value) {
    ++count;
    sum += value;
  }
};

// A call in the timeline. Adjacent calls of one function, as in a polling loop, share one span.
struct Span {
  const char* name;
  os::Nanoseconds begin;
  os::Nanoseconds end;
  std::uint64_t call_count;
  Proc peer;  // of the last message
  Bytes bytes;
};

// One end of a message's arrow in the timeline.
struct FlowEnd {
  std::uint64_t id;
  os::Nanoseconds time;
  bool is_send;
};

// The MPI calls of one thread. `PerThread<CallLog>::get()` is the calling thread's.
struct CallLog {
  CallLog();

  struct CommEntry {
    Context context;
    CountAndSum* time;
  };

  std::mutex mutex;
  // Nanoseconds, by function and location.
  std::map<std::pair<const char*, std::string>, CountAndSum> calls;
  std::map<std::string, CountAndSum> comms;  // nanoseconds, by name
  std::unordered_map<std::uint32_t, CommEntry> comms_by_index;
  std::unordered_map<Proc, CountAndSum> senders;         // received bytes
  std::unordered_map<Proc, CountAndSum> waits;           // nanoseconds, by peer
  std::map<std::pair<int, Traffic>, CountAndSum> sizes;  // bytes, by bit width of the size

  std::deque<Span> spans;  // only for a trace
  std::deque<FlowEnd> flow_ends;
  std::uint64_t dropped_span_count = 0;

  // Of the call in progress.
  int depth = 0;
  const char* call_name = nullptr;  // these three are of the outermost one
  std::string location;
  os::Nanoseconds entry_time = 0;
  CountAndSum* comm_time = nullptr;
  os::Nanoseconds accounted_until = 0;
  Proc peer = any_proc;
  Bytes bytes = 0;
};

// Call it once, before the program starts a second thread in MPI.
void start_call_logs(bool with_spans);

// The logs of all threads, including terminated ones.
std::vector<CallLog*> list_call_logs();

}  // namespace dunlin::tool
