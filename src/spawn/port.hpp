// A port is a listening socket and a secret. Its name holds both, and only a client that sends the
// secret is accepted:
//
//   dunlin:SECRET:UNIX_SOCKET:TCP_PORT:HOST,ADDRESS,...
//
// The TCP port is 0 for one that serves only its own host.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "os/local_socket.hpp"
#include "spawn/leader_socket.hpp"

namespace dunlin::spawn {

class Port {
 public:
  struct Network {
    std::string address;  // IPv4; empty for all of the host's
    int port = 0;         // 0 for any
  };

  explicit Port(const std::optional<Network>& network);

  const std::string& get_name() const { return name_; }

  // Waits for a client that sends the secret, and exchanges the handshake with it.
  LeaderSocket accept_client(std::string_view handshake);
  // Makes `accept_client` throw, also in threads that are waiting in it.
  void close() { closed_.store(true, std::memory_order_relaxed); }

 private:
  struct PendingClient {
    os::Fd socket;
    std::string received_secret;
  };

  os::Fd accept_authenticated_client();

  const std::string secret_;
  const os::LocalListener local_;
  os::Fd tcp_;
  std::string name_;
  std::atomic<bool> closed_ = false;
  std::mutex mutex_;
  std::deque<PendingClient> pending_clients_;  // that have not sent a complete secret yet
};

// The client side of `accept_client`. `timeout` is in seconds.
LeaderSocket connect_to_port(std::string_view name, std::string_view handshake, int timeout);

}  // namespace dunlin::spawn
