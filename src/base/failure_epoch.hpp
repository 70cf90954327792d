#pragma once

#include <atomic>
#include <cstdint>

#include "base/types.hpp"

namespace dunlin {

// Counts the process failures and revocations that this process knows of. Fast paths read only
// this; engine/failure_state.hpp has the details, which a release increment publishes.
struct alignas(false_sharing_size) FailureEpoch : std::atomic<std::uint32_t> {};
inline constinit FailureEpoch failure_epoch{};

[[gnu::always_inline]] inline bool has_any_failure() {
  return __builtin_expect(failure_epoch.load(std::memory_order_relaxed) != 0, 0);
}

}  // namespace dunlin
