#pragma once

#include <atomic>

#include "base/per_thread.hpp"
#include "memory/choice_tuner.hpp"

namespace dunlin {

// Calls the one of two equivalent functions that this thread has measured to be faster. Each
// processes `size` bytes. `Tuner` derives from ChoiceTuner, and identifies the choice.
template <class Tuner>
void call_faster_function(auto* default_function, auto* alternative_function, Bytes size,
                          const auto&... arguments) {
  Tuner& tuner = PerThread<Tuner>::get();
  const bool is_alternative = tuner.selects_alternative();
  const os::Nanoseconds start_time = os::get_monotonic_time();
  (is_alternative ? alternative_function : default_function)(arguments...);
  if (tuner.is_measuring())
    std::atomic_thread_fence(std::memory_order_seq_cst);  // awaits the stores
  tuner.record_sample({is_alternative, size, os::get_monotonic_time() - start_time});
}

}  // namespace dunlin
