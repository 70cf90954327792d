// A flush must not let a later load from a window pass an earlier store to a window.
//
// On x86 that is the only reordering, and a fence takes longer than the rest of a put and its
// flush. There a flush only records that a fence is pending, and the next get executes it. Atomics
// and the accumulate lock are fences themselves, and MPI_Win_sync always executes one.
#pragma once

#include <atomic>
#include <cstdint>

namespace dunlin::rma {

// The state is per thread.
class StoreOrder {
 public:
  static void record_store() { state_ |= has_stores; }

  static void flush() {
#ifdef __x86_64__
    if (state_) state_ = fence_pending;
    std::atomic_signal_fence(std::memory_order_seq_cst);
#else
    fence();
#endif
  }

  static void fence_before_read() {
    if (state_ & fence_pending) fence();
  }

  // A get whose request is complete has loaded its data, without a flush. Later accesses, such as
  // the store of a flag that frees the memory, must not pass that load. On x86 they never do.
  static void fence_after_request() { std::atomic_thread_fence(std::memory_order_acquire); }
  static void fence() {
    state_ = 0;
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

 private:
  static constexpr std::uint32_t has_stores = 1;
  static constexpr std::uint32_t fence_pending = 2;
  static inline constinit thread_local std::uint32_t state_ = 0;
};

}  // namespace dunlin::rma
