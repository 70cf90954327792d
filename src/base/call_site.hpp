#pragma once

namespace dunlin {

class Comm;

// The MPI call that this thread is executing. Entry points set it; error messages and deadlock
// reports read it.
struct CallSite {
  const char* name = "";
  const void* return_address = nullptr;  // null outside MPI, where the other fields are invalid
  const Comm* comm = nullptr;            // null if the call has no communicator
};

inline constinit thread_local CallSite current_call;

}  // namespace dunlin
