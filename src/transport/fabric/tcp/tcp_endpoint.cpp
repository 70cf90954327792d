#include "transport/fabric/tcp/tcp_endpoint.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>

#include "transport/fabric/tcp/tuning.hpp"

namespace dunlin::fabric::tcp {

TcpEndpoint::TcpEndpoint(const Address& nic_address)
    : connector_(nic_address, std::bind_front(&TcpEndpoint::add_connection, this)),
      readable_event_(eventfd(1, EFD_CLOEXEC)) {
  if (!readable_event_) fail_with_errno(ErrorClass::other, "eventfd");
  epoll_.add(connector_.get_wait_fd(), EPOLLIN, &connector_);
}

Bytes TcpEndpoint::add_peer(const Address& address) {
  destinations_.push_back({address});
  return destinations_.size() - 1;
}

// Either end of a connection to the endpoint itself serves for sending.
void TcpEndpoint::add_connection(std::uint64_t peer_token, os::Fd socket) {
  Connection& connection =
      connections_.emplace_back(Stream(std::move(socket), buffers_, completions_));
  epoll_.add(connection.stream.get_fd(), EPOLLIN, &connection);
  connection_by_token_.try_emplace(peer_token, &connection);
}

int TcpEndpoint::post_operation(Bytes peer_index, const Operation& operation) {
  auto& [address, connection] = destinations_[peer_index];
  if (!connection) [[unlikely]] {
    const auto entry = connection_by_token_.find(address.token);
    if (entry == connection_by_token_.end()) {
      stop_busy_polling();
      const int error = connector_.request_connection(address);
      return error != 0 ? error : EAGAIN;
    }
    connection = entry->second;
  }
  connection->stream.send(operation);
  if (connection != last_reader_) {  // its reply must not wait for a scan
    stop_busy_polling();
    read_streak_ = 0;
  }
  update_events(*connection);
  return 0;
}

void TcpEndpoint::remove_region(std::uint64_t key) {
  if (buffers_.remove_region(key) == 0) return;
  for (Connection& connection : connections_) {
    connection.stream.revoke_region(key);
    update_events(connection);
  }
}

void TcpEndpoint::update_events(Connection& connection) {
  Stream& stream = connection.stream;
  if (stream.has_ended()) [[unlikely]] {
    if (&connection == busy_polled_) stop_busy_polling();
    if (stream.get_fd() >= 0) epoll_.remove(stream.get_fd());
    stream.close_socket();
  } else if (stream.has_queued_sends() != connection.awaits_writable) {
    connection.awaits_writable = stream.has_queued_sends();
    if (&connection != busy_polled_)
      epoll_.modify(stream.get_fd(), connection.get_events(), &connection);
  }
}

// Returns whether it read any data.
bool TcpEndpoint::advance_connection(Connection& connection, std::uint32_t events) {
  Stream& stream = connection.stream;
  if (events & (EPOLLOUT | EPOLLERR)) stream.flush_sends();
  const bool has_read = (events & ~EPOLLOUT) && !connection.is_stalled && stream.receive();
  update_events(connection);
  if (stream.is_stalled() && !std::exchange(connection.is_stalled, true)) {
    stalled_connections_.push_back(&connection);
  }
  if (has_read && &connection != busy_polled_) {
    stop_busy_polling();
    if (std::exchange(last_reader_, &connection) != &connection) read_streak_ = 0;
    if (++read_streak_ == tuning::min_busy_poll_streak && !stream.has_ended())
      start_busy_polling(connection);
  }
  return has_read;
}

// Reading the socket directly saves one of the two system calls that receive a message. Outside the
// epoll set, it also saves the wakeup that the kernel would run for each segment.
void TcpEndpoint::start_busy_polling(Connection& connection) {
  epoll_.add(readable_event_.get(), EPOLLIN, this);
  epoll_.remove(connection.stream.get_fd());
  busy_polled_ = &connection;
  next_scan_time_ = busy_poll_start_time_ = os::get_monotonic_time();
}

void TcpEndpoint::stop_busy_polling() {
  if (!busy_polled_) return;
  epoll_.add(busy_polled_->stream.get_fd(), busy_polled_->get_events(), busy_polled_);
  epoll_.remove(readable_event_.get());
  busy_polled_ = nullptr;
  read_streak_ = 0;
}

void TcpEndpoint::poll() {
  if (!stalled_connections_.empty()) [[unlikely]] {
    for (Connection* connection : std::exchange(stalled_connections_, {})) {
      connection->is_stalled = false;
      advance_connection(*connection, EPOLLIN);
    }
  }
  if (busy_polled_) {
    const os::Nanoseconds now = os::get_monotonic_time();
    advance_connection(*busy_polled_, busy_polled_->get_events());
    if (now < next_scan_time_) return;
    next_scan_time_ = now + std::min((now - busy_poll_start_time_) / tuning::scan_interval_divisor,
                                     tuning::max_scan_interval);
  }
  std::array<epoll_event, 32> events;  // NOLINT(*-member-init): the kernel fills them
  for (const epoll_event& event : epoll_.poll(events)) {
    if (event.data.ptr == &connector_) {
      stop_busy_polling();
      connector_.poll();
    } else if (event.data.ptr != this) {
      advance_connection(*static_cast<Connection*>(event.data.ptr), event.events);
    }
  }
}

bool TcpEndpoint::try_prepare_wait() {
  stop_busy_polling();
  return completions_.empty() && stalled_connections_.empty();
}

}  // namespace dunlin::fabric::tcp
