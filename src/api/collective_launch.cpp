#include "api/collective_launch.hpp"

namespace dunlin::api {
namespace {

Task run_retaining(RetainedObjects /*retained*/, Task task) {
  // A local is destroyed before the parameters, which hold the objects that it uses.
  Task running = std::move(task);
  co_await running;
}

}  // namespace

Request& start_nonblocking(Comm& comm, RetainedObjects retained, Task task, TaskMode mode) {
  if (mode != TaskMode::deferred && task.advance() && !task.has_failed())
    return Request::get_completed();
  return start_task(comm.get_vci(), comm.get_owner(),
                    run_retaining(std::move(retained), std::move(task)), mode);
}

Request& create_persistent(Comm& comm, RetainedObjects retained,
                           std::function<Task(coll::Team&)> make_task, TaskMode mode) {
  return create_persistent_task(
      comm.get_vci(), comm.get_owner(),
      [retained = std::move(retained), make_task = std::move(make_task),
       team = std::make_shared<coll::Team>(comm.get_team().create_branch())] {
        return make_task(*team);
      },
      mode);
}

}  // namespace dunlin::api
