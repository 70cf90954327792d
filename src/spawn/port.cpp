#include "spawn/port.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/error.hpp"
#include "os/clock.hpp"
#include "os/tcp.hpp"
#include "os/text_file.hpp"

namespace dunlin::spawn {
namespace {

constexpr std::size_t secret_length = 32;
constexpr std::size_t max_name_length = 255;  // the MPICH ABI's MPI_MAX_PORT_NAME, less one
constexpr std::size_t max_pending_client_count = 32;

// Fills in the port that the kernel chose.
os::Fd listen_on(Port::Network& network) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(network.port)};
  if (!network.address.empty() &&
      inet_pton(AF_INET, network.address.c_str(), &address.sin_addr) != 1) {
    fail(ErrorClass::info_value, "ip_address is \"{}\"; expected an IPv4 address", network.address);
  }
  os::Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int enabled = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (bind(fd.get(), generic, length) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), generic, &length) != 0) {
    fail_with_errno(ErrorClass::port,
                    format_text("cannot listen on {}:{}", network.address, network.port));
  }
  network.port = ntohs(address.sin_port);
  return fd;
}

// For clients that cannot resolve the host's name.
void append_own_addresses(std::string& name) {
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return;
  for (const ifaddrs* entry = interfaces; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET ||
        (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
      continue;
    }
    std::array<char, INET_ADDRSTRLEN> text{};
    inet_ntop(AF_INET, &reinterpret_cast<sockaddr_in*>(entry->ifa_addr)->sin_addr, text.data(),
              text.size());
    if (name.size() + text.size() <= max_name_length) name.append(",").append(text.data());
  }
  freeifaddrs(interfaces);
}

// Compares in constant time.
bool is_same_secret(std::string_view a, std::string_view b) {
  int difference = 0;
  for (std::size_t i = 0; i < secret_length; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

}  // namespace

Port::Port(const std::optional<Network>& network)
    : secret_(
          format_text("{:016x}{:016x}", os::generate_random_bits(), os::generate_random_bits())) {
  Network bound = network.value_or(Network());
  if (network) tcp_ = listen_on(bound);
  name_ = format_text("dunlin:{}:{}:{}:{}", secret_, local_.get_name(), bound.port,
                      bound.address.empty() ? os::get_host_name() : bound.address);
  if (network && bound.address.empty()) append_own_addresses(name_);
}

// No client can block the others: each is read without blocking, and the oldest silent ones are
// dropped when there are too many.
os::Fd Port::accept_authenticated_client() {
  const std::scoped_lock lock(mutex_);
  if (std::optional<os::LocalSocket> local = local_.accept()) {
    pending_clients_.push_back({std::move(*local).release()});
  } else if (tcp_) {
    os::Fd remote(accept4(tcp_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (remote) pending_clients_.push_back({std::move(remote)});
  }
  os::Fd authenticated;
  for (auto client = pending_clients_.begin();
       client != pending_clients_.end() && !authenticated;) {
    std::array<char, secret_length> chunk;
    const ssize_t length = recv(client->socket.get(), chunk.data(),
                                secret_length - client->received_secret.size(), MSG_DONTWAIT);
    if (length > 0) client->received_secret.append(chunk.data(), length);
    const bool is_complete = client->received_secret.size() == secret_length;
    if (is_complete && is_same_secret(client->received_secret, secret_)) {
      authenticated = std::move(client->socket);
    }
    const bool is_closed = length == 0 || (length < 0 && errno != EAGAIN);
    client = is_complete || is_closed ? pending_clients_.erase(client) : client + 1;
  }
  if (pending_clients_.size() > max_pending_client_count) pending_clients_.pop_front();
  return authenticated;
}

LeaderSocket Port::accept_client(std::string_view handshake) {
  while (!closed_.load(std::memory_order_relaxed)) {
    if (os::Fd client = accept_authenticated_client()) {
      // A client that has timed out meanwhile is skipped.
      if (const auto remote_data = exchange_handshake(client.get(), handshake)) {
        return {std::move(client), *remote_data};
      }
    }
    std::array<pollfd, 2> listeners{{{local_.get_fd(), POLLIN}, {tcp_.get(), POLLIN}}};
    poll_with_progress(listeners);
  }
  fail(ErrorClass::port, "the port was closed while this call waited on it");
}

LeaderSocket connect_to_port(std::string_view name, std::string_view handshake, int timeout) {
  const std::vector<std::string> fields = os::split_text(name, ": \t\r\n");
  if (fields.size() != 5 || fields[0] != "dunlin" || fields[1].size() != secret_length) {
    fail(ErrorClass::port, "port_name is \"{}\"; expected a name from MPI_Open_port", name);
  }
  const std::string& tcp_port = fields[3];
  os::Fd socket;
  if (auto local = os::LocalSocket::connect(fields[2])) socket = std::move(*local).release();
  if (!socket && tcp_port == "0") {
    fail(ErrorClass::port,
         "the port is closed, or serves only its own user on {}; "
         "with DUNLIN_NETWORK_PORTS=1 a server's ports reach further",
         fields[4]);
  }
  for (const std::string& host : os::split_text(fields[4], ",")) {
    if (!socket) socket = os::connect_tcp(host, tcp_port);
  }
  if (!socket || ::send(socket.get(), fields[1].data(), secret_length, MSG_NOSIGNAL) < 0) {
    fail_with_errno(ErrorClass::port, format_text("cannot reach the port on {}", fields[4]));
  }

  // Nothing more is sent before the server replies, so that a timeout leaves it nothing to accept.
  const os::Nanoseconds start = os::get_monotonic_time();
  for (pollfd reply_poll{socket.get(), POLLIN}; !poll_with_progress({&reply_poll, 1});) {
    if (os::get_monotonic_time() - start > timeout * os::second) {
      fail(ErrorClass::port,
           "the server did not accept the connection within {} s (see DUNLIN_CONNECT_TIMEOUT)",
           timeout);
    }
  }
  if (const auto remote_data = exchange_handshake(socket.get(), handshake)) {
    return {std::move(socket), *remote_data};
  }
  fail(ErrorClass::port, "the port on {} was closed, or port_name has a wrong secret", fields[4]);
}

}  // namespace dunlin::spawn
