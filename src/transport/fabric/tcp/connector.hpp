// Establishes at most one connection between two endpoints. Both directions share it, so that data
// carries the acknowledgments of TCP.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>

#include "os/clock.hpp"
#include "os/epoll_set.hpp"
#include "os/fd.hpp"
#include "transport/fabric/tcp/frame.hpp"

namespace dunlin::fabric::tcp {

class Connector {
 public:
  // It is called once for each peer, and twice for the endpoint itself.
  using ConnectionHandler = std::function<void(std::uint64_t peer_token, os::Fd socket)>;

  // Listens on a free port of `nic_address`.
  Connector(const Address& nic_address, ConnectionHandler handle_connection);

  const Address& get_address() const { return address_; }
  // Readable when `poll` has work.
  int get_wait_fd() const { return epoll_.get_fd(); }

  // Call it until the connection is established: a failed attempt is retried after a delay, since
  // its error may be transient. Returns errno if no socket can be created, and otherwise 0.
  int request_connection(const Address& peer);
  void poll();

 private:
  struct Handshake {
    os::Fd socket;
    std::uint64_t peer_token = 0;  // 0 for an accepted connection
    bool is_connecting = false;
    FrameHeader hello{};
    Bytes received_bytes = 0;
  };
  struct PeerState {
    bool is_connected = false;
    bool is_connecting = false;
    os::Nanoseconds next_attempt_time = 0;
  };

  void add_handshake(os::Fd socket, std::uint64_t peer_token);
  os::Fd remove_handshake(Handshake& handshake);
  void accept_connections();
  void advance_handshake(Handshake& handshake);
  bool try_send_hello(const os::Fd& socket, std::uint64_t peer_token) const;
  bool should_accept(std::uint64_t peer_token);

  Address address_;
  ConnectionHandler handle_connection_;
  os::EpollSet epoll_;
  os::Fd listener_;
  std::unordered_map<int, Handshake> handshakes_;       // by descriptor
  std::unordered_map<std::uint64_t, PeerState> peers_;  // by token
};

}  // namespace dunlin::fabric::tcp
