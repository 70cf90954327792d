// Creates a team's shared-memory contexts: the ranks of each node allocate the memory, and agree on
// the properties of the context.
#include <algorithm>
#include <bit>

#include "base/path_decisions.hpp"
#include "coll/agree.hpp"
#include "coll/device/direct.hpp"
#include "coll/hierarchical/nic_leaders.hpp"
#include "coll/hierarchical/team_hierarchy.hpp"
#include "coll/p2p/algorithms.hpp"
#include "coll/shm/cma_calibration.hpp"
#include "coll/shm/team_shm_state.hpp"
#include "coll/tuning.hpp"
#include "device/detection.hpp"

namespace dunlin::coll {
namespace {

ShmLayout choose_layout(int rank_count, bool is_oversubscribed, bool prefers_cma) {
  const Bytes max_buffer_bytes = is_oversubscribed ? tuning::oversubscribed_staging_buffer_bytes
                                 : prefers_cma && rank_count > 2
                                     ? tuning::cma_staging_buffer_bytes
                                     : tuning::default_staging_buffer_bytes;
  const Bytes buffer_bytes = std::clamp(std::bit_floor(tuning::staging_bytes_per_node / rank_count),
                                        tuning::min_staging_buffer_bytes, max_buffer_bytes);
  return {.rank_count = rank_count,
          .slot_count = rank_count <= tuning::max_ranks_with_all_slots ? tuning::max_slot_count
                                                                       : tuning::min_slot_count,
          .staging_buffer_count = tuning::max_staging_buffer_count /
                                  (buffer_bytes > tuning::default_staging_buffer_bytes ? 2 : 1),
          .staging_buffer_bytes = buffer_bytes,
          .has_pair_buffers = rank_count == 2 && !is_oversubscribed};
}

// Broadcast by the lowest rank of each node.
struct SetupMessage {
  SharedOffset memory = SharedOffset::none;
  ShmLayout layout;
  CopyMethod copy_method = CopyMethod::pipelined;
};

// The indexes of the words on which the ranks of a node agree. If their hardware hierarchies
// differ, the first two words have a common bit afterwards.
enum CapabilityWord {
  hierarchy_hash,
  inverted_hierarchy_hash,
  cannot_map_private_memory,
  cannot_use_cma,
  lacks_device_ipc,
  cannot_map_context,
  capability_word_count
};

std::uint64_t hash_hierarchy(const topo::Hierarchy& hierarchy) {
  std::uint64_t hash = hash_values(hierarchy.order);
  for (const topo::Hierarchy::Level& level : hierarchy.levels) {
    for (const auto& domain : level.domains) hash = hash_values({&domain.size, 1}, hash);
  }
  return hash;
}

}  // namespace

Task TeamShmState::create_context(CollectiveCall call) {
  Environment& environment = call.get_team().get_environment();
  NodeTopology& topology = environment.topology;
  TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  if (!hierarchy.has_shared_node()) co_return;
  const RankMap& members = hierarchy.get_node_members();
  const CollectiveCall node_call = call.with_subteam(hierarchy.get_node_team());
  const bool is_allocator = node_call.get_rank() == 0;

  // After this, all ranks of the node have initialized and are in the same call.
  co_await p2p::run_barrier_dissemination(node_call);
  SetupMessage setup;
  if (members.size() > 1) {
    co_await calibrate_copy_method(node_call, topology.get_local_peer(members[0]),
                                   setup.copy_method);
  }
  std::byte* memory = nullptr;
  if (is_allocator) {
    setup.layout = choose_layout(members.size(), topology.is_oversubscribed(),
                                 setup.copy_method == CopyMethod::single_copy);
    memory = environment.registry.allocate_context(topology.get_heap(), setup.layout,
                                                   {std::from_range, hierarchy.get_node_ranks()});
    if (memory) setup.memory = topology.get_heap().get_shared_offset(memory);
  }
  co_await p2p::run_bcast_knomial(node_call, make_byte_buffer(&setup, sizeof setup), 0);

  const topo::Hierarchy& hardware = hierarchy.get_hardware_hierarchy();
  // Each rank probes the next, so each is tested once as a reader and once as an exporter.
  shm::LocalPeer& next = topology.get_local_peer(members[node_call.get_rank_after(1)]);
  if (setup.memory != SharedOffset::none) memory = next.get_segment().try_resolve(setup.memory);
  std::array<std::uint64_t, capability_word_count> mask{};
  mask[hierarchy_hash] = hash_hierarchy(hardware);
  mask[inverted_hierarchy_hash] = ~mask[hierarchy_hash];
  mask[cannot_map_private_memory] = !next.can_map_private_memory();
  mask[cannot_use_cma] =
      !environment.copy_tuning.is_single_copy_allowed() || !next.is_cma_allowed();
  mask[lacks_device_ipc] =
      !environment.copy_tuning.is_single_copy_allowed() || !device::is_supported();
  mask[cannot_map_context] = memory == nullptr;
  co_await agree(node_call, mask);
  if (!hierarchy.is_single_node()) {
    co_await agree_by_node(call, std::span(mask).subspan(cannot_map_context, 1));
    co_await hierarchical::elect_nic_leaders(call, nic_leaders);
  }

  const bool has_common_hardware = (mask[hierarchy_hash] & mask[inverted_hierarchy_hash]) == 0;
  const ShmShape shape(
      setup.layout, members, node_call.get_rank(), topology.is_oversubscribed(),
      has_common_hardware ? hardware : topo::Hierarchy::make_flat(members.size()),
      {.can_map = !mask[cannot_map_private_memory],
       .prefers_cma = !mask[cannot_use_cma] && setup.copy_method == CopyMethod::single_copy,
       .allows_cma = !mask[cannot_use_cma]});
  if (!mask[cannot_map_context]) {
    context.emplace(environment, memory, shape);
    supports_device_direct = !mask[lacks_device_ipc] && hierarchy.is_single_node() &&
                             members.size() <= on_device::max_direct_rank_count;
    if (supports_device_direct) device_checks.enable();
    co_return;
  }
  if (is_allocator && memory) environment.registry.free_unused_context(topology.get_heap(), memory);
  if (!memory && setup.memory != SharedOffset::none) {
    record_path_decision("collectives within a node", "messages", "ulimit -v prevents the mapping",
                         "Raise ulimit -v.");
  }
  fallback_shape.emplace(shape);
}

}  // namespace dunlin::coll
