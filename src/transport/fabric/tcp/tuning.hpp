// The tuned constants of the built-in TCP provider.
#pragma once

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::fabric::tcp::tuning {

// A read takes up to this much beyond the frame in progress.
constexpr Bytes read_ahead_bytes = 128_KiB;
// Up to this size, a copy of a frame costs less than the kernel's import of an iovec array.
constexpr Bytes max_small_frame_bytes = 2_KiB;
// Of one stream in one poll, so that a fast sender cannot starve the others.
constexpr int max_reads_per_poll = 8;
// A tagged message waits this long for its receive. It is then buffered, to unblock its stream.
constexpr int max_stalled_poll_count = 16;

// After this many consecutive reads from one stream, polls read it without asking epoll first.
// Starting and stopping that costs four system calls.
constexpr int min_busy_poll_streak = 32;
// They then ask epoll about the other streams at an interval that is this fraction of the time for
// which those have been silent.
constexpr int scan_interval_divisor = 64;
constexpr os::Nanoseconds max_scan_interval = 100 * os::microsecond;

constexpr os::Nanoseconds connect_retry_interval = 100 * os::millisecond;

}  // namespace dunlin::fabric::tcp::tuning
