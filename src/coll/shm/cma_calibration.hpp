#pragma once

#include "coll/call.hpp"
#include "engine/request/task.hpp"

namespace dunlin::coll {

// Determines whether single copy is faster than copy-in/copy-out between ranks 0 and 1 of `call`,
// which are local peers. Rank 0 receives the result in `method`, and measures it only once.
Task calibrate_copy_method(CollectiveCall call, shm::LocalPeer& first_peer, CopyMethod& method);

}  // namespace dunlin::coll
