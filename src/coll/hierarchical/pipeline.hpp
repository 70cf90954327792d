#pragma once

#include "base/types.hpp"
#include "engine/request/task.hpp"

namespace dunlin::coll::hierarchical {

// Passes each batch through three stages: up within the node, among the node leaders, and down
// within the node. A stage is called with a batch's index, and returns a Task, which is empty if
// this rank has nothing to do. In round t, batch t is in the first stage, t - 1 in the second and
// t - 2 in the third. The two node stages share a context, so they run in sequence, concurrently
// with the leader stage.
template <class UpStage, class LeaderStage, class DownStage>
Task run_pipeline(Count batch_count, UpStage up_stage, LeaderStage leader_stage,
                  DownStage down_stage) {
  if (batch_count == 1) {
    co_await up_stage(0);
    co_await leader_stage(0);
    co_await down_stage(0);
    co_return;
  }
  const auto run_node_stages = [&](Count round) -> Task {
    if (round < batch_count) co_await up_stage(round);
    if (round >= 2) co_await down_stage(round - 2);
  };
  for (Count round = 0; round < batch_count + 2; ++round) {
    Task leader_task;
    if (round >= 1 && round <= batch_count) leader_task = leader_stage(round - 1);
    co_await when_all(std::move(leader_task), run_node_stages(round));
  }
}

}  // namespace dunlin::coll::hierarchical
