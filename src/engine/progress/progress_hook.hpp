#pragma once

#include <cstdint>

#include "base/intrusive_list.hpp"
#include "base/progress_thread.hpp"

namespace dunlin {

// Which threads may advance an operation.
enum class ProgressMode : std::uint8_t {
  foreground,  // application threads, in MPI calls
  background,  // also the progress threads, so it must call no application callback
};

// A callback of a VCI's progress loop. One thread at a time runs it, with no lock held.
class ProgressHook : public ListNode<ProgressHook> {
 public:
  enum class Result { idle, progressed, done };

  // After `done` the VCI does not access the hook again, so the hook may have destroyed itself.
  virtual Result advance() noexcept = 0;

  const bool can_run_in_background;

 protected:
  explicit ProgressHook(ProgressMode mode = ProgressMode::foreground)
      : can_run_in_background(mode == ProgressMode::background) {}
  ~ProgressHook() = default;
};

}  // namespace dunlin
