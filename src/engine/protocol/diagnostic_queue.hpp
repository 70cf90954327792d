#pragma once

#include <string>
#include <vector>

#include "engine/protocol/active_messages.hpp"

namespace dunlin {

// Keeps the packets of deadlock detection on VCI 0, until this process is blocked itself.
struct DiagnosticQueue final : ActiveMessageHandler {
  static constexpr ActiveMessageId id = ActiveMessageId::diagnostics;

  void handle_active_message(Vci& /*vci*/, Proc /*source*/,
                             std::span<const std::byte> packet) override {
    packets.emplace_back(reinterpret_cast<const char*>(packet.data()), packet.size());
  }

  std::vector<std::string> packets;
};

}  // namespace dunlin
