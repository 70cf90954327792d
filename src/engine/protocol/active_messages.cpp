#include <mutex>

#include "engine/vci.hpp"

namespace dunlin {

[[gnu::flatten]] void Vci::send_active_message(Proc destination, ActiveMessageId id,
                                               std::span<const std::byte> header,
                                               std::span<const std::byte> payload,
                                               Delivery delivery) {
  const std::scoped_lock lock(*this);
  Connection& connection = connections_.get_connection(destination);
  if (connection.failure) [[unlikely]]
    return;
  connections_.send_packet(connection, packet::active_message + std::to_underlying(id), header,
                           payload, delivery == Delivery::deferrable);
  if (header.size() + payload.size() > transport::first_line_bytes)
    connection.channel.get_shm().prefetch_next_send(payload.size());
}

void Vci::request_remote_progress(Proc peer) {
  const std::scoped_lock lock(*this);
  connections_.get_connection(peer).request_remote_progress();
}

}  // namespace dunlin
