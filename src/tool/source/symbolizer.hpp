// Converts return addresses to source locations.
#pragma once

#include <map>
#include <string>

#include "os/clock.hpp"

namespace dunlin::tool {

// Resolves the locations of call_stack.hpp with addr2line, until the timeout expires.
class Symbolizer {
 public:
  explicit Symbolizer(os::Nanoseconds timeout) : deadline_(os::get_monotonic_time() + timeout) {}

  // "main (ring.c:12)", or less: "main (ring+0x11e9)", "ring+0x11e9".
  const std::string& describe(const std::string& location);

 private:
  os::Nanoseconds deadline_;
  std::map<std::string, std::string> cache_;
};

}  // namespace dunlin::tool
