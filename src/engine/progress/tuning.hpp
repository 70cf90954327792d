// The tuned constants of waiting threads and of the progress thread.
#pragma once

#include <cstdint>

#include "os/clock.hpp"

namespace dunlin::progress_tuning {

// A waiting thread spins, then yields, then sleeps.

// Idle polls between two reads of the clock. An oversubscribed rank backs off after each one, or
// after `uncontended_spins_per_backoff` while no other thread wants its core.
constexpr std::uint32_t spins_per_backoff = 64;
constexpr std::uint32_t uncontended_spins_per_backoff = 8;
// Idle time before the first yield.
constexpr os::Nanoseconds spin_duration = 20 * os::microsecond;
// Idle time before the first sleep. Waking takes tens of microseconds, which is negligible after a
// wait this long.
constexpr os::Nanoseconds yield_duration = 10 * os::millisecond;
constexpr os::Nanoseconds max_sleep_interval = 50 * os::millisecond;
// For conditions that signal no event: network packets, and free capacity in a receive FIFO.
constexpr os::Nanoseconds max_poll_interval = os::millisecond;
// Iterations of `spin_until` before it yields.
constexpr int lock_spin_count = 200;

// A yield this slow has lost a time slice to another process. After two in a short time, a thread
// does not yield for `yield_suspension`: it spins for `spin_duration_before_sleep`, then sleeps.
constexpr os::Nanoseconds slow_yield_latency = os::millisecond;
constexpr os::Nanoseconds yield_suspension = 200 * os::millisecond;
constexpr os::Nanoseconds spin_duration_before_sleep = 300 * os::microsecond;

// An oversubscribed rank yields at once, and sleeps after this time for each rank of the node.
constexpr os::Nanoseconds yield_duration_per_rank = 125 * os::microsecond;
// Bounds the intervals that grow with the number of ranks.
constexpr int max_counted_rank_count = 16;
// Each wakeup of a sleeping thread takes a core from a rank that has work.
constexpr os::Nanoseconds min_oversubscribed_sleep_interval = 4 * os::millisecond;
// Yields between two checks whether another thread ran. Network polls are slow, so fewer of them.
constexpr std::uint32_t yields_per_contention_check = 256;
constexpr std::uint32_t network_yields_per_contention_check = 16;

// The progress thread.

// After progress it keeps polling, since more work tends to follow. It then sleeps in short
// intervals, since it takes some time to detect that no application thread polls a VCI.
constexpr os::Nanoseconds busy_poll_duration = 50 * os::microsecond;
constexpr os::Nanoseconds short_sleep_interval = 50 * os::microsecond;
constexpr os::Nanoseconds short_sleep_duration = 500 * os::microsecond;
// Its sleep with a ProgressThreadRef, and without one.
constexpr os::Nanoseconds periodic_progress_interval = 100 * os::millisecond;
constexpr os::Nanoseconds idle_sleep_interval = os::second;
// Its sleep on a network, for each rank that shares its core.
constexpr os::Nanoseconds network_poll_interval = os::millisecond;
// While the application polls at least once per `continuous_poll_interval`, that sleep grows to
// the time for which it has done so, divided by `network_backoff_divisor`.
constexpr os::Nanoseconds continuous_poll_interval = 50 * os::microsecond;
constexpr int network_backoff_divisor = 8;
constexpr os::Nanoseconds max_network_backoff = 8 * os::millisecond;
// After this time without traffic or polls it relies on the provider's descriptor, which makes the
// next message cost a few wakeups.
constexpr os::Nanoseconds network_idle_duration = 10 * os::millisecond;

}  // namespace dunlin::progress_tuning
