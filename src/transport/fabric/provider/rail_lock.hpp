#pragma once

#include <atomic>
#include <mutex>

#include "base/progress_thread.hpp"

namespace dunlin::fabric {

// Serializes the provider calls of VCIs that share rails. It is recursive, and no other lock of the
// engine is taken under it. Until `enable` it does nothing, since one VCI's lock guards the rails.
class RailLock {
 public:
  // Call it under the lock of that VCI, before another VCI uses the rails.
  void enable() {
    if (!is_enabled_) is_enabled_ = true;  // other VCIs read it during later calls
  }

  void lock() {
    if (try_lock()) return;
    blocked_count_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    blocked_count_.fetch_sub(1, std::memory_order_relaxed);
    record_holder();
  }
  // Also fails while a thread is blocked in `lock`, which polling threads would otherwise starve.
  bool try_lock() {
    if (!is_enabled_) return true;
    if (blocked_count_.load(std::memory_order_relaxed) > 0 || !mutex_.try_lock()) return false;
    record_holder();
    return true;
  }
  void unlock() {
    if (!is_enabled_) return;
    is_held_by_application_.store(false, std::memory_order_relaxed);
    mutex_.unlock();
  }

  // Whether the holder is a thread of the application, not a progress thread.
  bool is_held_by_application() const {
    return is_held_by_application_.load(std::memory_order_relaxed);
  }

 private:
  void record_holder() {
    is_held_by_application_.store(!is_progress_thread, std::memory_order_relaxed);
  }

  bool is_enabled_ = false;
  std::atomic<bool> is_held_by_application_ = false;
  std::atomic<int> blocked_count_ = 0;
  std::recursive_mutex mutex_;
};

}  // namespace dunlin::fabric
