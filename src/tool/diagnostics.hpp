// Diagnostics for hangs and slow jobs: deadlock detection, the wait table, the report and the
// trace. They run only in long waits, or when a setting enables them.
#pragma once

namespace dunlin::tool {

// Call after each start of the runtime. Only the first call does anything.
void start_diagnostics();

}  // namespace dunlin::tool
