#pragma once

#include <memory>

namespace dunlin {

// A contiguous copy that a language binding passes to a request instead of the user's buffer. The
// request owns it, so it stays consistent whichever language starts and completes the request.
class BufferCopy {
 public:
  virtual ~BufferCopy() = default;

  // Called at each start of a persistent request.
  virtual void copy_in() = 0;
  // Called on completion. Idempotent until the next start.
  virtual void copy_out() = 0;
  // Called before partitions [first, last] are sent, or after they have arrived. Thread-safe.
  virtual void copy_partitions(int first, int last) = 0;

  std::unique_ptr<BufferCopy> next;  // of the same request
};

}  // namespace dunlin
