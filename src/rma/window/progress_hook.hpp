#pragma once

#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// A progress hook that refers to a window. Freeing the window waits for it.
class WindowProgressHook : public ProgressHook, public Pooled {
 public:
  WindowProgressHook(const WindowProgressHook&) = delete;
  WindowProgressHook& operator=(const WindowProgressHook&) = delete;
  Result advance() noexcept final;

 protected:
  // Transfers ownership to the VCI. Hold the VCI lock.
  explicit WindowProgressHook(WindowState& window);
  virtual ~WindowProgressHook() = default;

  // Runs under the VCI lock. Returns true if the hook is finished.
  virtual bool try_finish() = 0;

  WindowState& window_;
};

}  // namespace dunlin::rma
