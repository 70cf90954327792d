#pragma once

namespace dunlin::os {

// The number of threads in this process, or 0 if /proc is not mounted.
int count_threads();

}  // namespace dunlin::os
