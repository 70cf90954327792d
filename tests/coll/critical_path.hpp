// Counts the cache-line transfers on the critical path of a simulated collective.
//
// A transfer that depends on another counts as 1. Independent lines overlap, so each further one
// counts as a fraction, as does each further reader of one line. Local copies count as nothing.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/types.hpp"

namespace dunlin::test {

class CriticalPath {
 public:
  explicit CriticalPath(int rank_count) : clocks_(rank_count) {}

  double get_length() const { return std::ranges::max(clocks_); }

  void record_publication(int writer, const void* slot) {
    publications_[slot] = {clocks_[writer], {}};
  }
  void record_flag_read(int reader, const void* slot) {
    Publication& publication = publications_[slot];
    const double queueing =
        static_cast<double>(publication.readers.size()) / overlapping_line_count;
    if (!publication.readers.insert(reader).second) return;
    clocks_[reader] =
        std::max(clocks_[reader] + 1 / overlapping_line_count, publication.time + queueing + 1);
  }
  // The first bytes share the flag's line.
  void record_read(int reader, Bytes size) {
    const Bytes line_count = size / cache_line_bytes;
    clocks_[reader] += static_cast<double>(line_count) / overlapping_line_count;
  }

  // Returns the time that `record_receive` needs.
  double record_send(int sender) { return clocks_[sender] += message_overhead; }
  void record_receive(int receiver, double send_time, Bytes size) {
    clocks_[receiver] = std::max(clocks_[receiver], send_time + 1) + message_overhead;
    record_read(receiver, size);
  }

 private:
  // The cache misses that a core has in flight.
  static constexpr double overlapping_line_count = 8;
  // The instructions at each end of a message take about as long as one transfer.
  static constexpr double message_overhead = 1;

  struct Publication {
    double time = 0;
    std::set<int> readers;
  };

  std::vector<double> clocks_;
  std::map<const void*, Publication> publications_;
};

}  // namespace dunlin::test
