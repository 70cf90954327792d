#include "rma/sync/accumulate_lock.hpp"

#include "os/membarrier.hpp"

namespace dunlin::rma {

void AccumulateLock::disable_cpu_atomics(Target& target) {
  WindowState& window = target.window;
  window.record_path(PathReason::accumulate_lock);
  if (target.shared_state->accumulate_mode.exchange(AccumulateMode::locked) ==
      AccumulateMode::unset) {
    return;
  }
  if (window.uses_membarrier) os::fence_other_processes();
  for (const Rank rank : window.local_ranks) {
    const auto* shared_state =
        reinterpret_cast<SharedWindowState*>(window.find_local_peer(rank)->get_segment().resolve(
            window.get_descriptor(rank).shared_state));
    for (const auto& active_target : shared_state->active_targets) {
      spin_until(
          window.vci, [&] { return active_target.load() != target.rank + 1; },
          window.make_wait_target(rank));
    }
  }
}

}  // namespace dunlin::rma
