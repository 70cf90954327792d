#pragma once

#include <cstdint>

#include "engine/progress/wait.hpp"

namespace dunlin::tool {

// Recognizes a thread that does nothing but poll and sleep, and passes it to deadlock detection.
class IdleLoopDetector {
 public:
  void record_polls(std::uint32_t poll_count, const WaitTarget& target, os::Nanoseconds now);

 private:
  os::Nanoseconds idle_since_ = 0;
  // Of the last sample.
  os::Nanoseconds sample_time_ = 0;
  os::Nanoseconds cpu_time_ = 0;
  std::uint64_t operation_count_ = 0;
  std::int64_t poll_count_ = 0;  // since then
};

}  // namespace dunlin::tool
