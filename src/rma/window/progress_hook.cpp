#include "rma/window/progress_hook.hpp"

namespace dunlin::rma {

WindowProgressHook::WindowProgressHook(WindowState& window)
    : ProgressHook(ProgressMode::background), window_(window) {
  ++window.hook_count;
  window.vci.add_progress_hook(*this);
}

ProgressHook::Result WindowProgressHook::advance() noexcept {
  const std::scoped_lock lock(window_.vci);
  if (!try_finish()) return Result::idle;
  --window_.hook_count;
  delete this;
  return Result::done;
}

}  // namespace dunlin::rma
