#pragma once

#include <map>
#include <span>
#include <utility>

#include "engine/vci.hpp"

namespace dunlin::part {

class StreamReceiver;
class StreamSender;

// The streams of one VCI, and the handler of their packets. Guarded by the VCI lock.
struct StreamTable final : ActiveMessageHandler {
  static constexpr ActiveMessageId id = ActiveMessageId::partitioned;
  using Key = std::pair<Proc, std::uint64_t>;  // the peer, and the init message's id

  // Drops a packet for a freed stream: a CTS may follow the sender's last round.
  void handle_active_message(Vci& vci, Proc source, std::span<const std::byte> bytes) override;

  std::map<Key, StreamSender*> senders;
  std::map<Key, StreamReceiver*> receivers;
};

}  // namespace dunlin::part
