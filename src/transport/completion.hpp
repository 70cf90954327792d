#pragma once

#include <cstdint>

namespace dunlin::transport {

enum class CompletionStatus : std::uint8_t { success, peer_failed };

// Counts outstanding operations. It must outlive them, and the VCI lock guards it.
struct Completion {
  std::uint64_t pending_count = 0;
  // If set, a poll calls it when `pending_count` reaches 0. It may start operations, send packets,
  // and destroy the Completion.
  void (*on_complete)(Completion& self) = nullptr;
  // Stays `peer_failed` once any operation has failed. The results of such an operation are
  // undefined, and PacketSink::handle_peer_failure has reported the cause.
  CompletionStatus status = CompletionStatus::success;

  void finish_operation() {
    if (--pending_count == 0 && on_complete) on_complete(*this);
  }
};

}  // namespace dunlin::transport
