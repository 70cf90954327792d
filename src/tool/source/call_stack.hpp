// Locations in the calling thread's stack. A location is "path+offset", which any process on this
// host can resolve, or else the character = and a description.
#pragma once

#include <string>
#include <vector>

namespace dunlin::tool {

// The program's call into MPI, which returns to `return_address`, or to bindings that do.
std::string get_call_location(const void* return_address);
// That call and its callers.
std::vector<std::string> list_call_stack(const void* return_address);
// The code that a signal has interrupted, and its callers.
std::vector<std::string> list_interrupted_stack();

}  // namespace dunlin::tool
