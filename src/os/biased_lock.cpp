#include "os/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/membarrier.hpp"
#include "os/tuning.hpp"

namespace dunlin::os {

bool BiasedLock::lock_slow_path(bool should_block) {
  LockDepths& own_depths = PerThread<LockDepths>::get();
  own_depths.by_slot[slot_].store(0, std::memory_order_release);
  if (should_block) {
    if (!mutex_.try_lock()) {
      blocked_count_.fetch_add(1, std::memory_order_relaxed);
      mutex_.lock();
      blocked_count_.fetch_sub(1, std::memory_order_relaxed);
    }
  } else if (blocked_count_.load(std::memory_order_relaxed) > 0 || !mutex_.try_lock()) {
    return false;
  }

  if (LockDepths* owner_depths = bias_owner_.exchange(nullptr, std::memory_order_relaxed)) {
    while (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) sched_yield();
    while (owner_depths->by_slot[slot_].load(std::memory_order_acquire) != 0) sched_yield();
  }

  const bool is_first_acquisition = last_locker_ == nullptr;
  consecutive_count_ = last_locker_ == &own_depths ? consecutive_count_ + 1 : 0;
  last_locker_ = &own_depths;
  if ((is_first_acquisition || consecutive_count_ >= rebias_acquisition_count) &&
      can_fence_all_threads()) {
    consecutive_count_ = 0;
    own_depths.by_slot[slot_].store(depth_increment, std::memory_order_relaxed);
    bias_owner_.store(&own_depths, std::memory_order_relaxed);
    mutex_.unlock();
  } else {
    own_depths.by_slot[slot_].store(depth_increment | holds_mutex_bit, std::memory_order_relaxed);
  }
  return true;
}

void BiasedLock::unlock_slow_path() {
  PerThread<LockDepths>::get().by_slot[slot_].store(0, std::memory_order_release);
  mutex_.unlock();
}

}  // namespace dunlin::os
