// Runs independent nonblocking accesses on a thread of their own, since they block. An access that
// the program waits for before that thread has begun it runs in the wait.
#pragma once

#include <functional>

#include "engine/request/request.hpp"

namespace dunlin::io {

// `transfer` returns the size for the request's status. It must call no callback of the program,
// and is destroyed with the request.
Request& start_background_access(Vci& vci, ErrorHandlerOwner owner,
                                 std::move_only_function<Bytes()> transfer);

// Returns when all background accesses of this process have finished.
void finish_background_accesses();

}  // namespace dunlin::io
