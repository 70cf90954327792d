// The stack of a Python program that has called MPI.
#pragma once

#include <string>
#include <vector>

namespace dunlin::tool {

// Whether an interpreter runs on this thread.
bool is_python_thread();

// Its innermost frames outside mpi4py, as "solve (script.py:12)". It takes the GIL.
std::vector<std::string> list_python_frames(std::size_t max_count);

}  // namespace dunlin::tool
