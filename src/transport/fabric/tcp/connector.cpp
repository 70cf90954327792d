#include "transport/fabric/tcp/connector.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ranges>

#include "base/error.hpp"
#include "os/local_socket.hpp"
#include "transport/fabric/tcp/tuning.hpp"

namespace dunlin::fabric::tcp {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

void enable_option(const os::Fd& socket, int level, int option) {
  const int value = 1;
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// An accepted socket inherits TCP_NODELAY.
os::Fd open_socket(const Address& address) {
  os::Fd result(socket(address.generic.sa_family, SOCK_STREAM | socket_flags, 0));
  if (result) enable_option(result, IPPROTO_TCP, TCP_NODELAY);
  return result;
}

bool try_bind_any_port(const os::Fd& socket, Address address) {
  address.ipv4.sin_port = 0;  // at the same offset in both families
  return bind(socket.get(), &address.generic, address.get_socket_address_size()) == 0;
}

}  // namespace

Connector::Connector(const Address& nic_address, ConnectionHandler handle_connection)
    : address_(nic_address),
      handle_connection_(std::move(handle_connection)),
      listener_(open_socket(address_)) {
  socklen_t size = address_.get_socket_address_size();
  if (!listener_ || !try_bind_any_port(listener_, address_) ||
      listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), &address_.generic, &size) != 0) {
    fail_with_errno(ErrorClass::other, "listening on a TCP port (DUNLIN_NICS selects the NIC)");
  }
  address_.token = os::generate_random_bits() | 1;
  epoll_.add(listener_.get(), EPOLLIN, nullptr);
}

int Connector::request_connection(const Address& peer) {
  PeerState& state = peers_[peer.token];
  if (state.is_connecting) return 0;
  const os::Nanoseconds now = os::get_monotonic_time();
  if (now < state.next_attempt_time) return 0;
  os::Fd socket = open_socket(peer);
  if (!socket) return errno;
  state.next_attempt_time = now + tuning::connect_retry_interval;
  // The port is selected by `connect`, which can give one port to many connections.
  enable_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
  if (peer.generic.sa_family == address_.generic.sa_family) try_bind_any_port(socket, address_);
  if (connect(socket.get(), &peer.generic, peer.get_socket_address_size()) == 0 ||
      errno == EINPROGRESS) {
    state.is_connecting = true;
    add_handshake(std::move(socket), peer.token);
  }
  return 0;
}

void Connector::add_handshake(os::Fd socket, std::uint64_t peer_token) {
  const int fd = socket.get();
  const bool is_outgoing = peer_token != 0;
  Handshake& handshake = handshakes_[fd] = {std::move(socket), peer_token, is_outgoing};
  epoll_.add(fd, is_outgoing ? EPOLLOUT : EPOLLIN, &handshake);
}

os::Fd Connector::remove_handshake(Handshake& handshake) {
  if (handshake.peer_token != 0) peers_[handshake.peer_token].is_connecting = false;
  os::Fd socket = std::move(handshake.socket);
  epoll_.remove(socket.get());
  handshakes_.erase(socket.get());
  return socket;
}

// Accepting comes last, since it may remove handshakes that have events.
void Connector::poll() {
  std::array<epoll_event, 64> events{};
  bool has_new_connection = false;
  for (const epoll_event& event : epoll_.poll(events)) {
    if (auto* handshake = static_cast<Handshake*>(event.data.ptr)) {
      advance_handshake(*handshake);
    } else {
      has_new_connection = true;
    }
  }
  if (has_new_connection) accept_connections();
}

// Without a free descriptor, a connection that has not identified itself is closed. A peer would
// connect again.
void Connector::accept_connections() {
  bool has_accepted = false;
  while (os::Fd socket{accept4(listener_.get(), nullptr, nullptr, socket_flags)}) {
    add_handshake(std::move(socket), 0);
    has_accepted = true;
  }
  if (has_accepted || (errno != EMFILE && errno != ENFILE)) return;
  const auto handshakes = handshakes_ | std::views::values;
  const auto unidentified = std::ranges::find(handshakes, 0, &Handshake::peer_token);
  if (unidentified == handshakes.end()) {
    fail_with_errno(ErrorClass::other, "accepting a TCP connection (see ulimit -n)");
  }
  remove_handshake(*unidentified);
}

bool Connector::try_send_hello(const os::Fd& socket, std::uint64_t peer_token) const {
  const FrameHeader hello{.opcode = Opcode::hello, .key = peer_token, .offset = address_.token};
  return send(socket.get(), &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello;
}

// If both connect at once, the connection from the lower token is kept.
bool Connector::should_accept(std::uint64_t peer_token) {
  const PeerState& state = peers_[peer_token];
  return !state.is_connected && (!state.is_connecting || peer_token <= address_.token);
}

void Connector::advance_handshake(Handshake& handshake) {
  const int fd = handshake.socket.get();
  if (std::exchange(handshake.is_connecting, false)) {
    if (try_send_hello(handshake.socket, handshake.peer_token)) {
      return epoll_.modify(fd, EPOLLIN, &handshake);
    }
    return void(remove_handshake(handshake));
  }
  const std::span missing =
      std::as_writable_bytes(std::span(&handshake.hello, 1)).subspan(handshake.received_bytes);
  const ssize_t size = recv(fd, missing.data(), missing.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size > 0 && (handshake.received_bytes += size) < sizeof(FrameHeader)) return;

  const FrameHeader hello = handshake.hello;
  const bool is_outgoing = handshake.peer_token != 0;
  os::Fd socket = remove_handshake(handshake);
  const std::uint64_t peer_token = hello.offset;
  if (size <= 0 || hello.opcode != Opcode::hello || hello.key != address_.token) return;
  if (!is_outgoing && !(should_accept(peer_token) && try_send_hello(socket, peer_token))) return;
  peers_[peer_token].is_connected = true;
  handle_connection_(peer_token, std::move(socket));
}

}  // namespace dunlin::fabric::tcp
