#include "engine/connection_table.hpp"

#include "engine/runtime.hpp"

namespace dunlin {

ConnectionTable::ConnectionTable(Runtime& runtime, int vci_index, std::int64_t initial_credits)
    : connections_(runtime.get_self(), runtime.get_placement().size),
      shm_endpoint_({.self = runtime.get_self(),
                     .local_self = runtime.get_local_self(),
                     .heap = runtime.get_heap(),
                     .outgoing_ring_count = runtime.get_outgoing_ring_count(),
                     .is_oversubscribed = runtime.is_oversubscribed()},
                    vci_index),
      runtime_(runtime),
      initial_credits_(initial_credits) {}

transport::NetworkEndpoint& ConnectionTable::get_network_endpoint() {
  if (!network_endpoint_) {
    network_endpoint_ = runtime_.open_network_endpoint(shm_endpoint_.get_vci_index());
  }
  return *network_endpoint_;
}

Connection& ConnectionTable::connect(Proc peer) {
  ProcessTable& processes = runtime_.get_process_table();
  shm::LocalPeer* local_peer = processes.find_local_peer(peer);
  const bool is_foreign = !processes.is_in_own_job(peer);
  auto created = local_peer ? std::make_unique<Connection>(peer, initial_credits_, shm_endpoint_,
                                                           *local_peer, peer, is_foreign)
                            : std::make_unique<Connection>(peer, initial_credits_,
                                                           get_network_endpoint(), peer);
  Connection& connection = connections_.insert(peer, std::move(created));
  if (const auto error = has_any_failure() ? runtime_.get_failure_state().find_process_failure(peer)
                                           : std::nullopt) {
    connection.set_failure(*error);
  } else if (local_peer && is_foreign) {
    const std::string address = processes.get_address(runtime_.get_self());
    send_packet(connection, shm::connect_request_kind, std::as_bytes(std::span(address)));
  }
  return connection;
}

void ConnectionTable::close_connection(Connection& connection) {
  if (connection.is_backlogged) backlogged_.remove(connection);
  connection.channel.get_shm().close();
  connections_.erase(connection.peer);
}

std::byte* ConnectionTable::enqueue_packet(Connection& connection, std::uint8_t kind, Bytes size) {
  connection.backlog.packets.push_back({kind, std::vector<std::byte>(size)});
  mark_backlogged(connection);
  return connection.backlog.packets.back().bytes.data();
}

bool ConnectionTable::try_flush_packets(Connection& connection, bool& made_progress) {
  for (auto& packets = connection.backlog.packets; !packets.empty(); packets.pop_front()) {
    if (!connection.channel.try_send_packet(packets.front().kind, packets.front().bytes)) {
      return false;
    }
    made_progress = true;
  }
  return true;
}

// Drops the packets to a failed peer, and the one that it may have left half-written.
bool ConnectionTable::try_discard_packets(Connection& connection) {
  connection.backlog.packets.clear();
  ProcessTable& processes = runtime_.get_process_table();
  const shm::LocalPeer* failed_peer = processes.find_local_peer(connection.peer);
  if (!failed_peer) return true;
  const auto is_reserving = [&](Proc proc) {
    const shm::LocalPeer* peer = processes.find_local_peer(proc);
    return peer &&
           peer->get_control_block().fifo_writers[shm_endpoint_.get_vci_index()].is_reserving.load(
               std::memory_order_acquire) &&
           !runtime_.get_failure_state().find_process_failure(proc);
  };
  const shm::WriterId writer =
      processes.is_in_own_job(connection.peer)
          ? to_index(connection.peer)
          : shm::foreign_writer_bit |
                failed_peer->get_control_block().pid.load(std::memory_order_relaxed);
  return shm_endpoint_.try_discard_reservation(
      writer, [&] { return std::ranges::any_of(processes.list_local_processes(), is_reserving); });
}

Proc ConnectionTable::add_foreign_process(std::string_view address) {
  return runtime_.get_process_table().add_process(address);
}

// If this VCI opened after the peer's job was released, no receive can match its packets.
shm::ShmChannel* ConnectionTable::resolve_channel(Proc peer) {
  if (!find_connection(peer) && runtime_.get_process_table().is_released(peer)) return nullptr;
  return &get_connection(peer).channel.get_shm();
}

}  // namespace dunlin
