#pragma once

#include <string>

#include "os/clock.hpp"

namespace dunlin::tool {

// This rank's calls as events of the Chrome trace format, each after a comma. `origin` is a
// wall-clock time, since hosts share no other clock.
std::string format_trace_events(os::Nanoseconds origin);

}  // namespace dunlin::tool
