#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/per_thread.hpp"
#include "base/types.hpp"

namespace dunlin::os {

// A recursive lock that costs its bias owner two plain stores and no fence.
//
// The bias owner increments its thread-local lock depth, then checks that it still owns the bias.
// Any other thread takes a mutex, revokes the bias, fences all threads with membarrier, and waits
// for the owner's depth to reach 0. Many consecutive acquisitions make it the bias owner.
class BiasedLock {
 public:
  static constexpr int slot_count = 16;

  // No two locks may have the same slot.
  explicit BiasedLock(int slot) : slot_(slot) {}

  void lock() {
    if (!try_lock_biased()) lock_slow_path(true);
  }
  bool try_lock() { return try_lock_biased() || lock_slow_path(false); }

  bool is_biased_to_this_thread() const {
    return bias_owner_.load(std::memory_order_relaxed) == &PerThread<LockDepths>::get();
  }

  [[gnu::always_inline]] void unlock() {
    LockDepth& depth = PerThread<LockDepths>::get_existing().by_slot[slot_];
    const std::uint32_t remaining_depth = depth.load(std::memory_order_relaxed) - depth_increment;
    if (remaining_depth == holds_mutex_bit) [[unlikely]] {
      return unlock_slow_path();
    }
    depth.store(remaining_depth, std::memory_order_release);
  }

 private:
  // Written only by its thread. A release store of 0 unlocks.
  using LockDepth = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t holds_mutex_bit = 1;
  static constexpr std::uint32_t depth_increment = 2;
  struct alignas(false_sharing_size) LockDepths {
    std::array<LockDepth, slot_count> by_slot{};
  };

  bool try_lock_biased() {
    LockDepths& own_depths = PerThread<LockDepths>::get();
    const std::uint32_t previous_depth = own_depths.by_slot[slot_].load(std::memory_order_relaxed);
    own_depths.by_slot[slot_].store(previous_depth + depth_increment, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return bias_owner_.load(std::memory_order_relaxed) == &own_depths || previous_depth != 0;
  }
  bool lock_slow_path(bool should_block);
  void unlock_slow_path();

  std::atomic<LockDepths*> bias_owner_ = nullptr;  // written under the mutex
  const int slot_;
  std::atomic<int> blocked_count_ = 0;  // so that a polling thread does not starve a blocked one
  std::mutex mutex_;
  LockDepths* last_locker_ = nullptr;
  int consecutive_count_ = 0;
};

}  // namespace dunlin::os
