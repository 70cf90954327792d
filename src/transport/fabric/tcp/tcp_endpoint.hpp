// An endpoint of the built-in TCP provider: its streams, and the polling of their sockets.
#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "os/clock.hpp"
#include "os/epoll_set.hpp"
#include "transport/fabric/tcp/buffer_table.hpp"
#include "transport/fabric/tcp/connector.hpp"
#include "transport/fabric/tcp/stream.hpp"

namespace dunlin::fabric::tcp {

class TcpEndpoint {
 public:
  explicit TcpEndpoint(const Address& nic_address);
  TcpEndpoint(const TcpEndpoint&) = delete;

  const Address& get_address() const { return connector_.get_address(); }
  BufferTable& get_buffers() { return buffers_; }
  CompletionQueue& get_completions() { return completions_; }

  // Returns the index of the peer.
  Bytes add_peer(const Address& address);
  // Returns 0 or an errno value, which is EAGAIN until the peer has accepted a connection.
  int post_operation(Bytes peer_index, const Operation& operation);
  // No peer accesses the region afterwards.
  void remove_region(std::uint64_t key);

  void poll();
  // Whether `poll` has nothing to do until the wait descriptor is readable.
  bool try_prepare_wait();
  int get_wait_fd() const { return epoll_.get_fd(); }

 private:
  struct Connection {
    std::uint32_t get_events() const { return awaits_writable ? EPOLLIN | EPOLLOUT : EPOLLIN; }

    Stream stream;
    bool awaits_writable = false;
    bool is_stalled = false;  // it is in `stalled_connections_`
  };
  struct Destination {
    Address address;
    Connection* connection = nullptr;
  };

  void add_connection(std::uint64_t peer_token, os::Fd socket);
  bool advance_connection(Connection& connection, std::uint32_t events);
  void update_events(Connection& connection);
  void start_busy_polling(Connection& connection);
  void stop_busy_polling();

  CompletionQueue completions_;
  BufferTable buffers_{completions_};
  Connector connector_;
  os::EpollSet epoll_;
  std::list<Connection> connections_;
  std::unordered_map<std::uint64_t, Connection*> connection_by_token_;
  std::vector<Destination> destinations_;
  std::vector<Connection*> stalled_connections_;

  Connection* last_reader_ = nullptr;
  int read_streak_ = 0;                // consecutive reads by `last_reader_`
  Connection* busy_polled_ = nullptr;  // not in `epoll_`
  os::Fd readable_event_;              // replaces it there, so that no waiter blocks
  os::Nanoseconds busy_poll_start_time_ = 0;
  os::Nanoseconds next_scan_time_ = 0;
};

}  // namespace dunlin::fabric::tcp
