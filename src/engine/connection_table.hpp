#pragma once

#include <memory>

#include "engine/connection.hpp"
#include "engine/proc_map.hpp"
#include "transport/shm/queues/shm_endpoint.hpp"

namespace dunlin {

class Runtime;

// A VCI's transport endpoints and connections, and the backlog of what they could not send yet.
class ConnectionTable final : public shm::ChannelResolver {
 public:
  ConnectionTable(Runtime& runtime, int vci_index, std::int64_t initial_credits);

  Connection* find_connection(Proc peer) const { return connections_.find(peer); }
  // Connects on first use.
  Connection& get_connection(Proc peer) {
    Connection* connection = find_connection(peer);
    return connection ? *connection : connect(peer);
  }
  Connection& get_open_connection(Proc peer) const { return *connections_.find(peer); }
  void for_each_connection(auto visitor) const { connections_.for_each(visitor); }
  // For a local peer that has terminated. Nothing may refer to `connection` any more.
  void close_connection(Connection& connection);

  std::int64_t get_initial_credits() const { return initial_credits_; }
  shm::ShmEndpoint& get_shm_endpoint() { return shm_endpoint_; }
  // Opens it on first use.
  transport::NetworkEndpoint& get_network_endpoint();
  transport::NetworkEndpoint* find_network_endpoint() const { return network_endpoint_.get(); }

  // Sends a packet that needs no credits, or copies it to the backlog if the transport is full.
  void send_packet(Connection& connection, std::uint8_t kind, transport::ByteSpan header,
                   transport::ByteSpan payload = {}, bool is_deferrable = false) {
    if (connection.backlog.packets.empty() &&
        connection.channel.try_send_packet(kind, header, payload, is_deferrable)) {
      return;
    }
    std::byte* body = enqueue_packet(connection, kind, header.size() + payload.size());
    copy_bytes(body, header.data(), header.size());
    copy_bytes(body + header.size(), payload.data(), payload.size());
  }
  // Appends a packet to the backlog, and returns its `size` bytes for the caller to fill in.
  std::byte* enqueue_packet(Connection& connection, std::uint8_t kind, Bytes size);

  bool has_backlog() const { return !backlogged_.empty(); }
  void mark_backlogged(Connection& connection) {
    if (!std::exchange(connection.is_backlogged, true)) backlogged_.push_back(connection);
  }
  // Sends the backlogged packets of each connection, and once none is left calls `resume_sends` for
  // it. Like `resume_sends`, it returns whether it made progress.
  bool flush_backlog(auto resume_sends) {
    bool made_progress = false;
    for (Connection* connection = backlogged_.front(); connection;) {
      const bool is_flushed = connection->failure ? try_discard_packets(*connection)
                                                  : try_flush_packets(*connection, made_progress);
      if (is_flushed) made_progress |= resume_sends(*connection);
      Connection* next = connection->next;
      connection->is_backlogged =
          !is_flushed || !connection->backlog.packets.empty() || connection->has_pending_sends();
      if (!connection->is_backlogged) backlogged_.remove(*connection);
      connection = next;
    }
    return made_progress;
  }

 private:
  Connection& connect(Proc peer);
  static bool try_flush_packets(Connection& connection, bool& made_progress);
  bool try_discard_packets(Connection& connection);

  Proc add_foreign_process(std::string_view address) override;
  shm::ShmChannel* resolve_channel(Proc peer) override;

  ProcMap<Connection> connections_;
  IntrusiveList<Connection> backlogged_;
  std::unique_ptr<transport::NetworkEndpoint> network_endpoint_;
  shm::ShmEndpoint shm_endpoint_;
  Runtime& runtime_;
  const std::int64_t initial_credits_;
};

}  // namespace dunlin
