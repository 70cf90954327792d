// DUNLIN_REPORT and DUNLIN_TRACE. Each rank keeps its own call logs, and at finalize rank 0 merges
// them one rank at a time, so its memory does not grow with their total size.
#pragma once

namespace dunlin::tool {

// Starts recording, if a setting asks for it.
void start_profile();
bool is_profile_enabled();

// For a process that is about to terminate without finalizing. Other threads may be in MPI.
void save_unfinished_profile();

}  // namespace dunlin::tool
