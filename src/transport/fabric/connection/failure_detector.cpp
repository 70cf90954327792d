#include "transport/fabric/connection/failure_detector.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/config.hpp"
#include "base/error.hpp"
#include "transport/fabric/tcp/frame.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

// Costs a tenth of os::get_monotonic_time.
os::Nanoseconds get_coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * os::second + time.tv_nsec;
}

// The names of all providers over sockets start with the socket address.
tcp::Address get_socket_address(const PeerPath& path) {
  tcp::Address address{};
  std::memcpy(&address.ipv6, path.address.name.data(), sizeof address.ipv6);
  return address;
}

std::string format_address(const tcp::Address& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> service{};
  getnameinfo(&address.generic, address.get_socket_address_size(), host.data(), host.size(),
              service.data(), service.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return format_text("{} port {}", host.data(), service.data());
}

void clear_silence(Peer& peer) {
  peer.silent_since.reset();
  peer.is_silence_reported = false;
}

bool needs_monitoring(const Peer& peer) {
  return !peer.is_terminated &&
         ((peer.is_active && !peer.is_disconnected) || peer.pending_disconnect_count > 0);
}

}  // namespace

FailureDetector::FailureDetector(RailSet& rail_set, PingSender send_ping)
    : rail_set_(rail_set),
      send_ping_(std::move(send_ping)),
      timeout_(get_config().network_timeout_seconds * os::second) {}

void FailureDetector::check_peers() {
  const os::Nanoseconds now = get_coarse_time();
  if (now < next_check_time_) return;
  const os::Nanoseconds delay = now - next_check_time_;
  clock_ += tuning::check_interval + (delay > tuning::ping_timeout ? 0 : delay);
  next_check_time_ = now + tuning::check_interval;

  // A disconnected peer has probably terminated, and its blocked requests delay all later ones.
  const PeerPath* blocked_path = find_blocked_path();
  const bool is_urgent = blocked_path && blocked_path->peer.is_disconnected && probed_path_ &&
                         !probed_path_->peer.is_disconnected;
  if (probed_path_ && !is_urgent && !advance_probe()) return;
  socket_ = {};
  probed_path_ = select_next_path();
  if (!probed_path_) return;
  stage_ = Stage::waiting;
  probe_start_time_ = clock_;
  initial_completed_count_ = probed_path_->completed_count;
  has_outstanding_requests_ = probed_path_->outstanding_count > 0;
  Peer& peer = probed_path_->peer;
  if (std::exchange(peer.has_received, false)) clear_silence(peer);
}

PeerPath* FailureDetector::find_blocked_path() const {
  PeerPath* path = rail_set_.get_first_pending_path();
  while (path && path->peer.is_dormant) path = path->next;
  return path;
}

PeerPath* FailureDetector::select_next_path() {
  ++round_;
  if (PeerPath* blocked_path = find_blocked_path();
      blocked_path && (round_ % 3 != 0 || blocked_path->peer.is_disconnected)) {
    return blocked_path;
  }
  if (monitored_peer_ && round_ % 2 == 0 && needs_monitoring(*monitored_peer_)) {
    return &monitored_peer_->path;
  }
  std::deque<Peer>& peers = rail_set_.get_peers();
  for (std::size_t i = 0; i < peers.size(); ++i) {
    Peer& peer = peers[next_peer_index_++ % peers.size()];
    if (peer.is_dormant) continue;
    for (PeerPath& stripe : peer.stripe_paths) {
      if (stripe.outstanding_count > 0) return &stripe;
    }
    if (needs_monitoring(peer) || peer.path.outstanding_count > 0) return &peer.path;
  }
  return nullptr;
}

// These return whether the probe is finished.
bool FailureDetector::advance_probe() {
  Peer& peer = probed_path_->peer;
  const bool made_progress = probed_path_->completed_count != initial_completed_count_;
  if (peer.is_terminated ||
      (has_outstanding_requests_ ? made_progress : peer.has_received || !needs_monitoring(peer))) {
    clear_silence(peer);
    return true;
  }
  const bool uses_tcp = rail_set_.get_context().provider.uses_tcp;
  const os::Nanoseconds elapsed = clock_ - probe_start_time_;
  const os::Nanoseconds stage_timeout = peer.is_disconnected && uses_tcp ? 0 : tuning::ping_timeout;
  if (stage_ == Stage::waiting && elapsed >= stage_timeout) {
    if (!has_outstanding_requests_) send_ping_(peer);
    stage_ = Stage::ping_sent;
  }
  if (stage_ == Stage::waiting || elapsed < 2 * stage_timeout) return false;

  if (!uses_tcp) {
    peer.is_dormant = peer.is_disconnected;
    report_silence("no answer", probed_path_->outstanding_count == 0);
    return true;
  }
  if (stage_ == Stage::ping_sent) return start_tcp_probe();
  pollfd connected{socket_.get(), POLLOUT, 0};
  if (poll(&connected, 1, 0) <= 0) {
    return elapsed >= tuning::probe_timeout && finish_tcp_probe(ETIMEDOUT);
  }
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return finish_tcp_probe(error);
}

bool FailureDetector::start_tcp_probe() {
  stage_ = Stage::connecting;
  const tcp::Address address = get_socket_address(*probed_path_);
  socket_ =
      os::Fd(socket(address.generic.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_) return true;
  if (connect(socket_.get(), &address.generic, address.get_socket_address_size()) == 0)
    return finish_tcp_probe(0);
  return errno != EINPROGRESS && finish_tcp_probe(errno);
}

bool FailureDetector::finish_tcp_probe(int error) {
  if (error == 0) {
    report_silence("no answer, though the process exists; it may be stopped", true);
    return true;
  }
  const std::string cause = format_text(
      "{}: {}; ", format_address(get_socket_address(*probed_path_)), std::strerror(error));
  if (error == ECONNREFUSED || error == ECONNRESET) {
    rail_set_.handle_lost_peer(probed_path_->peer,
                               cause + "the process has terminated, or a firewall rejects it");
  } else {
    probed_path_->peer.is_dormant = probed_path_->peer.is_disconnected;
    report_silence(cause + "the host is down, or DUNLIN_NICS must name another network", false);
  }
  return true;
}

// The timeout does not apply to a peer that `is_alive`, such as one that a debugger has stopped.
void FailureDetector::report_silence(std::string_view cause, bool is_alive) {
  Peer& peer = probed_path_->peer;
  if (peer.is_disconnected) return;
  if (!peer.silent_since) peer.silent_since = probe_start_time_;
  const os::Nanoseconds silence = clock_ - *peer.silent_since;
  if (timeout_ > 0 && silence >= timeout_ && !is_alive) {
    rail_set_.handle_lost_peer(peer, format_text("{} (silent for {} s, DUNLIN_NETWORK_TIMEOUT)",
                                                 cause, timeout_ / os::second));
  } else if (silence >= tuning::warning_timeout && !std::exchange(peer.is_silence_reported, true)) {
    const std::string line =
        "dunlin: " + rail_set_.describe_unreachable(
                         peer, format_text("{} (warning: silent for {} s; still waiting)\n", cause,
                                           silence / os::second));
    std::fputs(line.c_str(), stderr);
  }
}

}  // namespace dunlin::fabric
