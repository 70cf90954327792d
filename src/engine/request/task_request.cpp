#include "engine/request/task_request.hpp"

#include "engine/runtime.hpp"

namespace dunlin {
namespace {

// Completes its request when its Task has finished.
class TaskOperation : public RequestOperation, ProgressHook {
 public:
  explicit TaskOperation(TaskMode mode)
      : ProgressHook(mode == TaskMode::foreground ? ProgressMode::foreground
                                                  : ProgressMode::background),
        is_deferred_(mode == TaskMode::deferred) {}

  void launch_task(Request& request, Task task) {
    request_ = &request;
    task_ = std::move(task);
    if (!is_deferred_ && advance() == Result::done) return;
    request.vci->add_progress_hook(*this);
    if (can_run_in_background)
      request.vci->get_runtime().get_async_progress().watch_request(request);
  }

 private:
  Result advance() noexcept final {
    const std::uint32_t resume_count = Task::resume_count;
    if (!task_.advance()) {
      return resume_count == Task::resume_count ? Result::idle : Result::progressed;
    }
    request_->capture_error([&] { task_.rethrow_if_failed(); });
    // Its parameters may hold the last reference to an object with callbacks.
    if (!is_progress_thread) task_ = {};
    request_->complete();
    return Result::done;
  }

  const bool is_deferred_;
  Request* request_ = nullptr;
  Task task_;
};

class PersistentTask final : public TaskOperation {
 public:
  PersistentTask(std::function<Task()> make_task, TaskMode mode)
      : TaskOperation(mode), make_task_(std::move(make_task)) {}
  void start(Request& request) override { launch_task(request, make_task_()); }

 private:
  std::function<Task()> make_task_;
};

Request& make_request(Vci& vci, ErrorHandlerOwner owner, TaskMode mode) {
  return Request::create(std::make_unique<TaskOperation>(mode), vci, owner);
}

Request& launch_task(Request& request, Task task) {
  static_cast<TaskOperation&>(*request.operation).launch_task(request, std::move(task));
  return request;
}

}  // namespace

Request& start_task(Vci& vci, ErrorHandlerOwner owner, Task task, TaskMode mode) {
  if (mode != TaskMode::deferred && task.advance() && !task.has_failed())
    return Request::get_completed();
  return launch_task(make_request(vci, owner, mode), std::move(task));
}

Request& start_task_with_status(Vci& vci, ErrorHandlerOwner owner,
                                const std::function<Task(Status&)>& make_task, TaskMode mode) {
  Request& request = make_request(vci, owner, mode);
  try {
    return launch_task(request, make_task(request.status));
  } catch (...) {
    request.release();
    throw;
  }
}

Request& create_persistent_task(Vci& vci, ErrorHandlerOwner owner, std::function<Task()> make_task,
                                TaskMode mode) {
  return Request::create(std::make_unique<PersistentTask>(std::move(make_task), mode), vci, owner,
                         true);
}

}  // namespace dunlin
