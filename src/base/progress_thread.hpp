#pragma once

namespace dunlin {

// Set by each progress thread.
inline constinit thread_local bool is_progress_thread = false;

}  // namespace dunlin
