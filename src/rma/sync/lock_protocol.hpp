// Acquiring and releasing a target's EpochLock: directly on a node, and by packets between nodes.
#pragma once

#include "rma/window/target.hpp"

namespace dunlin::rma {

// Both may block, so do not hold the VCI lock.
void acquire_lock(Target& target, LockMode mode);
void release_lock(Target& target, LockMode mode);

// Acquires the lock for a rank on another node, then sends `lock_granted`. Hold the VCI lock.
void handle_lock_request(Target& origin, LockMode mode);
void handle_unlock_request(Target& origin, LockMode mode);

}  // namespace dunlin::rma
