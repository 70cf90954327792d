// The activity of a VCI, as deadlock detection sees it.
#include <mutex>

#include "engine/vci.hpp"

namespace dunlin {

PacketCounts Vci::count_network_packets() {
  constexpr std::size_t diagnostic_kind =
      packet::active_message + std::to_underlying(ActiveMessageId::diagnostics);
  const std::scoped_lock lock(*this);
  const transport::NetworkEndpoint* network = connections_.find_network_endpoint();
  PacketCounts counts;
  for (std::size_t kind = 0; network && kind < network->sent_packet_counts.size(); ++kind) {
    if (kind == packet::wakeup || kind == diagnostic_kind) continue;
    counts += {network->sent_packet_counts[kind], network->received_packet_counts[kind]};
  }
  return counts;
}

std::uint64_t Vci::count_messages() {
  const std::scoped_lock lock(*this);
  std::uint64_t count = 0;
  connections_.for_each_connection([&](const Connection& connection) {
    count += connection.sent_count;
    count += connection.matching.received_count;
  });
  return count;
}

void Vci::ignore_uncounted_packets(os::Nanoseconds deadline) {
  const std::scoped_lock lock(*this);
  ignore_deadline_ = deadline;
  ignore_start_counts_ = count_network_packets();
}

bool Vci::is_event_ignored() {
  if (os::get_monotonic_time() >= ignore_deadline_ ||
      count_network_packets() != ignore_start_counts_)
    ignore_deadline_ = 0;
  return ignore_deadline_ != 0;
}

}  // namespace dunlin
