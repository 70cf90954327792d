// Waiting: spin, then yield, then sleep on the rank's EventCount. Only entry points wait.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

#include "engine/progress/tuning.hpp"
#include "engine/vci.hpp"
#include "os/clock.hpp"

namespace dunlin {

// What a wait is for, if that is known: a request, a message, or else some action of `peer`.
struct WaitTarget {
  const Request* request = nullptr;
  const MatchKey* match_key = nullptr;
  Proc peer = any_proc;
  Context context = 0;
};

// Throws if the wait can never end: its peer has failed, or progress has. The failure of a
// request's peer is not thrown, since it completes the request.
void throw_if_failed(Vci& vci, const WaitTarget& target);

// The peer that blocks a wait with no WaitTarget. Diagnostics read it.
struct BlockingPeer {
  Proc peer = any_proc;
  bool is_lock = false;  // on the peer's memory, where any rank may be the holder
};
inline constinit thread_local BlockingPeer blocking_peer;

// Set late in MPI_Finalize. From then on, a packet to a process that expects none could fail.
inline constinit std::atomic<bool> may_peers_exit = false;

// One thread's wait for a condition that progress on `vci`, or a store by a local peer, makes true.
class Waiter {
 public:
  explicit Waiter(Vci& vci, WaitTarget target = {}) : vci_(vci), target_(target) {}

  // Call each time the condition is found false. Makes progress. When there is none, it checks for
  // failures and backs off.
  void progress_or_back_off() {
    if (vci_.progress()) return reset();
    if (++spin_count_ >= max_spin_count_) back_off();
  }
  // There was progress, so more is likely to follow soon.
  void reset() {
    spin_count_ = 0;
    wait_key_ = 0;
    idle_since_ = 0;
  }

  // Called before each sleep, with the time of the last progress. A thread that waits
  // without sleeping calls it periodically, with 0.
  using WaitObserver = void (*)(const WaitTarget& target, os::Nanoseconds idle_since);
  static inline constinit std::atomic<WaitObserver> observer = nullptr;

 private:
  void back_off();
  void sleep_until_notified(os::Nanoseconds idle_duration);

  Vci& vci_;
  WaitTarget target_;
  std::uint32_t spin_count_ = 0;
  std::uint32_t max_spin_count_ = 0;  // set by the first `back_off`, to keep construction cheap
  std::uint32_t wait_key_ = 0;
  os::Nanoseconds idle_since_ = 0;
};

template <class Condition>
[[gnu::always_inline]] inline void wait_until(Vci& vci, const Condition& condition,
                                              WaitTarget target = {}) {
  for (Waiter waiter(vci, target); !condition();) waiter.progress_or_back_off();
}

// For a short critical section of a local peer. It makes no progress, so a packet handler may call
// it.
template <class Condition>
void spin_until(Vci& vci, const Condition& condition, WaitTarget target) {
  for (int spin_count = 0; !condition();) {
    if (spin_count < progress_tuning::lock_spin_count) {
      ++spin_count;
      os::cpu_relax();
    } else {
      throw_if_failed(vci, target);
      sched_yield();
    }
  }
}

inline void wait_for_request(Request& request) {
  if (request.is_complete()) return;
  wait_until(*request.vci, [&] { return request.is_complete(); }, {&request});
}

// The same, but it also returns once this process knows of any failure or revocation.
inline void wait_for_request_or_failure(Request& request) {
  wait_until(*request.vci, [&] { return request.is_complete() || has_any_failure(); }, {&request});
}

// Makes progress for a nonblocking call, such as a test or a probe that found nothing. Periodically
// it also polls the other VCIs, and it yields when oversubscribed.
void poll_once(Vci& vci, const WaitTarget& target = {});

// Called by an idle poll. Returns the number of idle polls until the next call.
using PollObserver = std::uint32_t (*)(const WaitTarget& target);
inline constinit std::atomic<PollObserver> poll_observer = nullptr;

}  // namespace dunlin
