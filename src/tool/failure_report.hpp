// Prints the program's stack at an abort or a crash, and saves the profile of a job that fails.
#pragma once

namespace dunlin::tool {

// Handles only the signals that have their default disposition. Call it after `start_profile`.
void install_failure_handlers();

}  // namespace dunlin::tool
