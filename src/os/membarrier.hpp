// Asymmetric fences with membarrier(2): a slow path issues the fence that a fast path in another
// thread or process omits.
#pragma once

namespace dunlin::os {

// Whether a thread may fence the other threads of this process. The first call registers for that.
bool can_fence_all_threads();

// Whether this process receives global fences. The first call registers it, unless the process
// already has a second thread: registration would then stall for many milliseconds.
bool is_global_membarrier_registered();

// Call it before starting a thread.
inline void register_for_membarriers() {
  is_global_membarrier_registered();
  can_fence_all_threads();
}

// Runs a full fence on every thread of every registered process. This process must be registered.
void fence_other_processes();

}  // namespace dunlin::os
