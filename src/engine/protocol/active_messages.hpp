// Active messages: packets of the layers above the engine, which a handler processes on arrival.
// Those to one peer arrive in order and need no credits, so each layer bounds its own traffic.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/types.hpp"

namespace dunlin {

class Vci;

enum class ActiveMessageId : std::uint8_t { rma, partitioned, fault, diagnostics, count };

// A `deferrable` active message may wait for a later packet to the same peer, to share its send.
enum class Delivery : std::uint8_t { immediate, deferrable };

// A layer's handler and state for one VCI. A derived class names its ActiveMessageId as `id`.
class ActiveMessageHandler {
 public:
  virtual ~ActiveMessageHandler() = default;

  // Runs during progress, on any thread, under the lock of `vci`. `packet` is aligned to 8 bytes.
  virtual void handle_active_message(Vci& vci, Proc source, std::span<const std::byte> packet) = 0;
  // Runs likewise, after the VCI has applied new process failures or revocations.
  virtual void handle_failures(Vci& /*vci*/) {}
};

class ActiveMessageDispatcher {
 public:
  // Creates and installs the handler on first use.
  template <class Handler>
  Handler& get_handler() {
    std::unique_ptr<ActiveMessageHandler>& handler = handlers_[std::to_underlying(Handler::id)];
    if (!handler) [[unlikely]] {
      handler = std::make_unique<Handler>();
    }
    return static_cast<Handler&>(*handler);
  }

  // Returns false if there is no handler with the id `handler_index`.
  bool try_dispatch(Vci& vci, std::size_t handler_index, Proc source,
                    std::span<const std::byte> packet) {
    if (handler_index >= handlers_.size() || !handlers_[handler_index]) return false;
    handlers_[handler_index]->handle_active_message(vci, source, packet);
    return true;
  }

  void handle_failures(Vci& vci) {
    for (const auto& handler : handlers_) {
      if (handler) handler->handle_failures(vci);
    }
  }

 private:
  std::array<std::unique_ptr<ActiveMessageHandler>, std::to_underlying(ActiveMessageId::count)>
      handlers_;
};

}  // namespace dunlin
