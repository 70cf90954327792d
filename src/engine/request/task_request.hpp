// The three forms of an operation that is written as a Task.
#pragma once

#include <functional>

#include "base/config.hpp"
#include "engine/progress/wait.hpp"
#include "engine/request/request.hpp"
#include "engine/request/task.hpp"

namespace dunlin {

// Blocking: returns when the Task has finished, or rethrows its exception.
inline void run_task(Vci& vci, Task task) {
  if (!task.advance()) {
    Waiter waiter(vci);
    for (std::uint32_t last_resume_count = Task::resume_count; !task.advance();
         last_resume_count = Task::resume_count) {
      if (last_resume_count == Task::resume_count) {
        waiter.progress_or_back_off();
      } else {
        waiter.reset();
      }
    }
  }
  task.rethrow_if_failed();
}

// Which threads advance the Task of a request.
enum class TaskMode : std::uint8_t {
  foreground,  // the program's, in MPI calls
  background,  // also the progress threads, so it must call no callback of the program
  deferred,    // the same, and the call that starts it does not advance it
};

// With DUNLIN_PROGRESS=off, every Task runs in the foreground.
inline TaskMode select_task_mode(TaskMode preferred_mode) {
  return get_config().is_async_progress_enabled ? preferred_mode : TaskMode::foreground;
}

// Nonblocking: runs the Task until it suspends, and leaves the rest to progress. Its exception
// becomes the request's error. The Task itself must hold a Ref to each object that it uses.
Request& start_task(Vci& vci, ErrorHandlerOwner owner, Task task,
                    TaskMode mode = TaskMode::foreground);

// The same for a Task that fills in the request's status.
Request& start_task_with_status(Vci& vci, ErrorHandlerOwner owner,
                                const std::function<Task(Status&)>& make_task,
                                TaskMode mode = TaskMode::foreground);

// Persistent: an inactive request that runs a new Task each time it is started.
Request& create_persistent_task(Vci& vci, ErrorHandlerOwner owner, std::function<Task()> make_task,
                                TaskMode mode = TaskMode::foreground);

}  // namespace dunlin
