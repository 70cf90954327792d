// The tuned constants of asynchronous progress.
#pragma once

#include "os/clock.hpp"

namespace dunlin::async_tuning {

// The time from the start of an operation until its progress thread wakes: if the program has been
// computing after such starts, and otherwise. The first lets it start its other operations too.
constexpr os::Nanoseconds short_delay = 20 * os::microsecond;
constexpr os::Nanoseconds long_delay = 4 * os::millisecond;

// An upper bound of what a wakeup takes from the program, in system calls and interrupts.
constexpr os::Nanoseconds wakeup_cost = 20 * os::microsecond;
// So this many wakeups at most follow the last one that was useful.
constexpr os::Nanoseconds max_credit = 8 * wakeup_cost;

// Of starts that are on average this close together, only one in so many reads the clock.
constexpr os::Nanoseconds max_untimed_start_interval = 4 * os::microsecond;
constexpr int starts_per_clock_read = 32;

// After progress, a thread that has a CPU to itself polls this long before it sleeps.
constexpr os::Nanoseconds spin_duration = 100 * os::microsecond;
// The bounds of its sleep. A poll of the network needs the shorter maximum.
constexpr os::Nanoseconds min_sleep_interval = 50 * os::microsecond;
constexpr os::Nanoseconds max_poll_interval = os::millisecond;
constexpr os::Nanoseconds max_sleep_interval = 50 * os::millisecond;

// A yield this slow has run a thread that computes. On spare CPUs, the progress threads of other
// ranks run too.
constexpr os::Nanoseconds contended_yield_latency = 50 * os::microsecond;
constexpr os::Nanoseconds contended_spare_yield_latency = os::millisecond;
// After this many such yields the thread leaves its CPU, or else neither spins nor wakes early for
// `contention_duration`.
constexpr int max_slow_yield_count = 2;
constexpr os::Nanoseconds contention_duration = 200 * os::millisecond;

}  // namespace dunlin::async_tuning
