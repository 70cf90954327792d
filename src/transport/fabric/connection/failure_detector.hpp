// Finds peers that have died or cannot be reached, which providers mostly hide behind endless
// retries, and launchers do not always report.
// It probes one peer at a time, so its cost does not grow with the job: a peer with blocked
// requests, or else, alternately, the next rank of the job and this VCI's active peers. A silent
// peer is pinged. If it does not reply, a refused TCP connection to its listening socket proves
// that it has terminated. Any other result is only silence, which causes a warning, and counts as a
// failure only after DUNLIN_NETWORK_TIMEOUT.
#pragma once

#include <functional>
#include <string_view>

#include "os/clock.hpp"
#include "os/fd.hpp"
#include "transport/fabric/connection/rail_set.hpp"

namespace dunlin::fabric {

class FailureDetector {
 public:
  using PingSender = std::function<void(Peer&)>;

  FailureDetector(RailSet& rail_set, PingSender send_ping);

  // `peer` is probed in every second round, so that each rank of a job is monitored by one other.
  void set_monitored_peer(Peer& peer) { monitored_peer_ = &peer; }

  void check_peers();

 private:
  enum class Stage { waiting, ping_sent, connecting };

  PeerPath* select_next_path();
  PeerPath* find_blocked_path() const;
  bool advance_probe();
  bool start_tcp_probe();
  bool finish_tcp_probe(int error);
  void report_silence(std::string_view cause, bool is_alive);

  RailSet& rail_set_;
  const PingSender send_ping_;
  const os::Nanoseconds timeout_;  // 0 for none
  Peer* monitored_peer_ = nullptr;
  std::uint64_t round_ = 0;
  std::size_t next_peer_index_ = 0;
  os::Nanoseconds next_check_time_ = 0;
  os::Nanoseconds clock_ = 0;  // excludes the time in which this process did not run

  PeerPath* probed_path_ = nullptr;
  Stage stage_ = Stage::waiting;
  os::Nanoseconds probe_start_time_ = 0;
  std::uint64_t initial_completed_count_ = 0;
  bool has_outstanding_requests_ = false;
  os::Fd socket_;
};

}  // namespace dunlin::fabric
