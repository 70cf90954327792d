// A rank that only sends would run ahead until its credits end, and all its messages would be
// unexpected. A periodic barrier bounds its lead.
#pragma once

#include "coll/call.hpp"
#include "coll/tuning.hpp"
#include "engine/request/task.hpp"

namespace dunlin::coll {

inline bool is_flow_control_due(const CollectiveCall& call) {
  return call.get_number() % tuning::flow_control_period == 0;
}

// `task` must not have sent a message yet.
Task run_after_barrier(const CollectiveCall& call, Task task);

}  // namespace dunlin::coll
