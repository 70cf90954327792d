// The tuned constants of locks, timers and XPMEM attachments.
#pragma once

#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::os {

// Revoking the bias of a BiasedLock costs about as much as this many acquisitions of its mutex.
constexpr int rebias_acquisition_count = 256;

// A TimerThread's timer is cancelled at most this often, unless it is this close to its expiry.
constexpr Nanoseconds min_disarm_interval = millisecond;

// An XPMEM attachment costs only address space until it is touched, so few large ones are best.
constexpr Bytes attachment_granularity = 128_MiB;

}  // namespace dunlin::os
