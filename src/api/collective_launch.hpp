// Runs a collective in the form in which it was called: blocking, nonblocking or persistent.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "api/arguments.hpp"
#include "coll/collectives.hpp"
#include "coll/tuning.hpp"
#include "comm/comm.hpp"
#include "engine/request/task_request.hpp"
#include "tool/call_observer.hpp"

namespace dunlin::api {

// The objects among a collective's arguments, which the program may free while it runs.
class RetainedObjects {
 public:
  template <class... Arguments>
  explicit RetainedObjects(Comm& comm, const Arguments&... arguments) : comm_(comm) {
    (retain(arguments), ...);
  }

  bool has_user_op() const { return op_ && !op_->is_predefined(); }

 private:
  void retain(const Op& op) { op_ = op; }
  template <class Byte>
  void retain(const BasicBuffer<Byte>& buffer) {
    if (!buffer.type->is_predefined() && (types_.empty() || types_.back().get() != buffer.type)) {
      types_.emplace_back(buffer.type);
    }
  }
  void retain(const coll::Blocks& blocks) {
    for (const Buffer& block : blocks.get_distinct_blocks()) retain(block);
  }
  void retain(Rank /*root*/) {}
  void retain(const std::vector<Count>& /*counts*/) {}
  void retain(const coll::Neighborhood& /*neighborhood*/) {}

  Ref<Comm> comm_;
  Ref<const Op> op_;
  std::vector<Ref<const Datatype>> types_;
};

Request& start_nonblocking(Comm& comm, RetainedObjects retained, Task task, TaskMode mode);
// Ranks may start persistent collectives in different orders, so each has a team of its own.
Request& create_persistent(Comm& comm, RetainedObjects retained,
                           std::function<Task(coll::Team&)> make_task, TaskMode mode);

template <class Argument>
Bytes get_max_block_bytes(const Argument& argument) {
  if constexpr (std::is_convertible_v<Argument, ConstBuffer>) return argument.size();
  if constexpr (std::is_same_v<Argument, coll::Blocks>) return argument.get_max_bytes();
  return 0;
}

// A collective's size is that of the largest block among its arguments. A barrier has none.
template <class... Arguments>
[[gnu::always_inline]] inline void observe_collective(const Arguments&... arguments) {
  if constexpr (sizeof...(arguments) > 0) {
    if (call_observer) [[unlikely]] {
      call_observer->record_transfer(Traffic::collective,
                                     std::max({get_max_block_bytes(arguments)...}));
    }
  }
}

// The call that starts a large collective leaves even its local copies to the progress thread.
template <class... Arguments>
TaskMode select_collective_mode(const Comm& comm, const RetainedObjects& retained,
                                const Arguments&... arguments) {
  if (retained.has_user_op()) return TaskMode::foreground;
  const Bytes block_bytes = std::max({Bytes{0}, get_max_block_bytes(arguments)...});
  const bool is_large = block_bytes >= coll::tuning::min_deferred_block_bytes ||
                        (block_bytes > transport::guaranteed_eager_bytes &&
                         block_bytes * comm.get_size() >= coll::tuning::min_deferred_total_bytes);
  return select_task_mode(is_large ? TaskMode::deferred : TaskMode::background);
}

// Each calls `collective(team, arguments...)`. An Op is passed as a `std::cref`.

template <class Collective, class... Arguments>
[[gnu::always_inline]] inline void launch_collective(Blocking /*form*/, Comm& comm,
                                                     Collective collective,
                                                     Arguments&&... arguments) {
  observe_collective(arguments...);
  run_task(comm.get_vci(), collective(comm.get_team(), std::forward<Arguments>(arguments)...));
}

template <class Collective, class... Arguments>
void launch_collective(Nonblocking form, Comm& comm, Collective collective,
                       Arguments&&... arguments) {
  observe_collective(arguments...);
  RetainedObjects retained(comm, arguments...);
  const TaskMode mode = select_collective_mode(comm, retained, arguments...);
  if (mode == TaskMode::deferred) comm.get_team().defer_next_call();
  Task task = collective(comm.get_team(), std::forward<Arguments>(arguments)...);
  form.request = &start_nonblocking(comm, std::move(retained), std::move(task), mode);
}

template <class Collective, class... Arguments>
void launch_collective(Persistent form, Comm& comm, Collective collective,
                       const Arguments&... arguments) {
  RetainedObjects retained(comm, arguments...);
  const TaskMode mode = select_collective_mode(comm, retained, arguments...);
  auto make_task = [=](coll::Team& team) {
    observe_collective(arguments...);
    if (mode == TaskMode::deferred) team.defer_next_call();
    return collective(team, arguments...);
  };
  form.request = &create_persistent(comm, std::move(retained), std::move(make_task), mode);
}

}  // namespace dunlin::api
