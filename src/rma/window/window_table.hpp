#pragma once

#include <span>
#include <unordered_map>

#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// The windows of one VCI, and the handler of their active messages. Guarded by the VCI lock.
class alignas(false_sharing_size) WindowTable final : public ActiveMessageHandler {
 public:
  static constexpr ActiveMessageId id = ActiveMessageId::rma;

  void insert(WindowState& window) { windows_[window.context] = &window; }
  void erase(const WindowState& window) {
    windows_.erase(window.context);
    last_source_ = {};
  }

  // Drops malformed packets and those of a freed window. Defined in path/am_target.cpp.
  void handle_active_message(Vci& vci, Proc source, std::span<const std::byte> packet) override;
  // Fails the fetches that wait for a failed target. Defined in path/am_origin.cpp.
  void handle_failures(Vci& vci) override;

 private:
  // Returns the state of `proc` in the window with this `context`, or null.
  Target* find_source(Context context, Proc proc) {
    if (last_source_.context == context && last_source_.proc == proc) return last_source_.target;
    const auto found = windows_.find(context);
    if (found == windows_.end()) return nullptr;
    WindowState& window = *found->second;
    const Rank rank = window.comm->get_members().find_rank(proc);
    if (rank == undefined) return nullptr;
    last_source_ = {context, proc, &window.get_target(rank)};
    return last_source_.target;
  }

  struct {
    Context context = 0;
    Proc proc = any_proc;
    Target* target = nullptr;
  } last_source_;
  std::unordered_map<Context, WindowState*> windows_;
};

}  // namespace dunlin::rma
