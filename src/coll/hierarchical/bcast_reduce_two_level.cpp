#include <array>

#include "coll/hierarchical/algorithms.hpp"
#include "coll/hierarchical/pipeline.hpp"
#include "coll/hierarchical/segment_plan.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// Broadcasts each segment of `batch` within the node: from `source`, or else from its leader.
Task bcast_batch(const CollectiveCall& call, const NodeLevel& node_level, const SegmentPlan& plan,
                 Count batch, const std::byte* data, std::optional<Rank> source = {}) {
  for (const Count segment : plan.get_segments(batch)) {
    co_await node_level.start(
        call, Kind::bcast,
        make_bcast_arguments(plan.get_buffer(data, segment),
                             source.value_or(plan.get_teams(segment).node_leader)));
  }
}

// The local rank of `root`, if it is on this node and has to exchange data with several leaders.
std::optional<Rank> find_local_root(const TeamHierarchy& hierarchy, const SegmentPlan& plan,
                                    Rank root) {
  if (!plan.has_several_leaders()) return {};
  const LevelTeams teams = hierarchy.get_level_teams(root);
  if (teams.leader_root != hierarchy.get_node_index()) return {};
  return teams.node_leader;
}

}  // namespace

// Each segment is broadcast among its leaders, and then within each node. With several leaders, the
// root's node goes first. Cost: a broadcast at each level; with several batches the two overlap.
Task run_bcast(CollectiveCall call, NodeLevel node_level, Buffer data, Rank root) {
  StagingBuffer staging;  // may be exported, so it must outlive the guard
  std::optional<CallGuard> guard;
  co_await node_level.begin_call(guard);
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const SegmentPlan plan(hierarchy, node_level.nic_leaders, root, data.size());
  const std::optional<Rank> local_root = find_local_root(hierarchy, plan, root);
  const bool is_root = call.get_rank() == root;
  const std::byte* packed = is_root ? staging.get_input_range(data, 0, data.size())
                                    : staging.get_output_range(data, 0, data.size());

  const auto bcast_from_root = [&](Count batch) {
    return local_root ? bcast_batch(call, node_level, plan, batch, packed, local_root) : Task();
  };
  const auto bcast_among_leaders = [&](Count batch) {
    const std::optional<Count> segment = plan.find_own_segment(batch);
    if (!segment) return Task();
    const LevelTeams teams = plan.get_teams(*segment);
    return start_level(call.with_subteam(teams.leader_team), Level::leaders, Kind::bcast,
                       make_bcast_arguments(plan.get_buffer(packed, *segment), teams.leader_root));
  };
  const auto bcast_from_leaders = [&](Count batch) {
    return local_root ? Task() : bcast_batch(call, node_level, plan, batch, packed);
  };
  co_await run_pipeline(plan.get_batch_count(), bcast_from_root, bcast_among_leaders,
                        bcast_from_leaders);
  if (!is_root) staging.write_back(data, 0, data.size());
}

// Each segment is reduced within each node, and then among its leaders. An allreduce then
// broadcasts it within each node, and the leaders of a reduce send it to the root.
// Cost: a reduction at each level, and that broadcast; with several batches the levels overlap.
Task run_reduce(CollectiveCall call, NodeLevel node_level, ConstBuffer input, Buffer output,
                Reduction reduction, Rank root) {
  StagingBuffer staged_input;  // these may be exported, so they must outlive the guard
  StagingBuffer staged_output;
  std::array<PooledBuffer, 3> partial_results;  // one for each stage of the pipeline
  std::optional<CallGuard> guard;
  co_await node_level.begin_call(guard);
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const Bytes total_bytes = input.size();
  const SegmentPlan plan(hierarchy, node_level.nic_leaders, root, total_bytes,
                         reduction.get_element_size(total_bytes));
  const std::optional<Rank> local_root = find_local_root(hierarchy, plan, root);
  const bool is_allreduce = root == all_ranks;
  const bool receives_result = is_allreduce || call.get_rank() == root;
  const std::byte* input_data = staged_input.get_input_range(input, 0, total_bytes);
  std::byte* output_data =
      receives_result ? staged_output.get_output_range(output, 0, total_bytes) : nullptr;

  const auto get_node_result = [&](Count segment) {
    const Buffer result = plan.get_buffer(output_data, segment);
    if (receives_result || !plan.get_teams(segment).is_leader()) return result;
    PooledBuffer& memory = partial_results[plan.get_batch(segment) % partial_results.size()];
    return make_byte_buffer(memory.reserve(plan.get_max_segment_bytes()), result.size());
  };
  const auto reduce_within_node = [&](Count batch) -> Task {
    for (const Count segment : plan.get_segments(batch)) {
      co_await node_level.start(
          call, Kind::reduce,
          make_reduction_arguments(plan.get_buffer(input_data, segment), get_node_result(segment),
                                   reduction, plan.get_teams(segment).node_leader));
    }
  };
  const auto reduce_among_leaders = [&](Count batch) {
    const std::optional<Count> segment = plan.find_own_segment(batch);
    if (!segment) return Task();
    const LevelTeams teams = plan.get_teams(*segment);
    const Buffer result = get_node_result(*segment);
    return start_level(call.with_subteam(teams.leader_team), Level::leaders,
                       is_allreduce ? Kind::allreduce : Kind::reduce,
                       make_reduction_arguments(result, result, reduction, teams.leader_root));
  };
  const auto send_to_root = [&](Count batch) -> Task {
    const CollectiveCall node_call = call.with_subteam(hierarchy.get_node_team());
    for (const Count segment : plan.get_segments(batch)) {
      const LevelTeams teams = plan.get_teams(segment);
      if (teams.is_leader() && !receives_result) {
        co_await node_call.send(*local_root, get_node_result(segment));
      } else if (receives_result && !teams.is_leader()) {
        co_await node_call.receive(teams.node_leader, get_node_result(segment));
      }
    }
  };
  const auto deliver_results = [&](Count batch) {
    if (is_allreduce) return bcast_batch(call, node_level, plan, batch, output_data);
    return local_root ? send_to_root(batch) : Task();
  };
  co_await run_pipeline(plan.get_batch_count(), reduce_within_node, reduce_among_leaders,
                        deliver_results);
  if (receives_result) staged_output.write_back(output, 0, total_bytes);
}

}  // namespace dunlin::coll::hierarchical
