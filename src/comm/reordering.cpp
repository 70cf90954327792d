#include "comm/reordering.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/config.hpp"
#include "base/path_decisions.hpp"
#include "coll/collectives.hpp"
#include "comm/constructors.hpp"
#include "engine/progress/wait.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "topo/machine.hpp"
#include "topo/tuning.hpp"

namespace dunlin {
namespace {

int get_member_node(const Comm& comm, Rank rank) {
  return get_runtime().get_placement().node_by_rank[to_index(comm.get_members()[rank])];
}

bool considers_numa_domains() {
  if (get_config().reordering != Config::Reordering::nodes_and_numa) return false;
  static const bool has_several_domains =
      !topo::is_machine_flat() &&
      topo::get_local_machine().get_objects(topo::ObjectType::numa).size() > 1;
  return has_several_domains;
}

// `rank` is on this node. All ranks whose binding spans several NUMA domains get -1.
int find_numa_domain(const Comm& comm, Rank rank) {
  if (!considers_numa_domains()) return 0;
  const Proc proc = comm.get_members()[rank];
  const shm::RankControlBlock& control_block =
      get_runtime().get_process_table().find_local_peer(proc)->get_control_block();
  // MPI_Init waits for no other rank.
  wait_until(comm.get_vci(), [&] { return control_block.pid.load(std::memory_order_acquire) != 0; },
             {.peer = proc, .context = comm.get_context()});
  return topo::get_local_machine()
      .find_enclosing_object(topo::ObjectType::numa, topo::make_cpu_set(control_block.cpus))
      .value_or(-1);
}

// The NUMA domains of other nodes are unknown here, but do not affect this process's vertex.
template <class Mapper>
Rank map_own_rank(const Comm& comm, int vertex_count, bool is_mappable, Mapper map_processes) {
  const Rank own_rank = comm.get_rank();
  if (own_rank >= vertex_count) return undefined;
  if (!is_mappable || !is_reordering_possible(comm)) return own_rank;
  std::vector<topo::ProcessLocation> locations(vertex_count);
  for (Rank rank = 0; rank < vertex_count; ++rank) {
    locations[rank].node = get_member_node(comm, rank);
    if (locations[rank].node == get_member_node(comm, own_rank)) {
      locations[rank].numa = find_numa_domain(comm, rank);
    }
  }
  return map_processes(locations)[own_rank];
}

void record_reordering() {
  record_path_decision("ranks of a virtual topology", "reordered",
                       "fewer edges leave a node or NUMA domain; DUNLIN_REORDER=off disables it");
}

// These return their result on rank 0, and an empty list on the others.

std::vector<int> gather_value(Comm& comm, int value) {
  std::vector<int> values(comm.get_rank() == 0 ? comm.get_size() : 0);
  run_task(comm.get_vci(), coll::gather(comm.get_team(), make_byte_buffer(&value, sizeof value),
                                        make_byte_buffer(values.data(), sizeof value), 0));
  return values;
}

// The list of rank r ends at position `index[r]`.
std::vector<int> gather_lists(Comm& comm, std::span<const int> list, std::span<const int> index) {
  std::vector<int> lists(index.empty() ? 0 : index.back());
  PooledVector<Buffer> blocks;
  blocks.reserve(index.size());
  for (int start = 0; const int end : index) {
    blocks.push_back(make_byte_buffer(lists.data() + start, (end - start) * sizeof(int)));
    start = end;
  }
  run_task(comm.get_vci(),
           coll::gatherv(comm.get_team(), make_byte_buffer(list.data(), list.size_bytes()),
                         std::move(blocks), 0));
  return lists;
}

// The vertex of each rank.
std::vector<int> map_gathered_graph(Comm& comm, std::span<const Rank> destinations,
                                    std::span<const int> weights) {
  const std::vector<int> numa_domains = gather_value(comm, find_numa_domain(comm, comm.get_rank()));
  std::vector<int> index = gather_value(comm, static_cast<int>(destinations.size()));
  std::partial_sum(index.begin(), index.end(), index.begin());
  const std::vector<int> all_destinations = gather_lists(comm, destinations, index);
  const std::vector<int> unit_weights(weights.empty() ? destinations.size() : 0, 1);
  const std::vector<int> all_weights =
      gather_lists(comm, weights.empty() ? unit_weights : weights, index);
  if (comm.get_rank() != 0) return {};
  std::vector<topo::ProcessLocation> locations;
  for (Rank rank = 0; rank < comm.get_size(); ++rank) {
    locations.push_back({get_member_node(comm, rank), numa_domains[rank]});
  }
  return topo::map_graph({index, all_destinations, all_weights}, locations);
}

}  // namespace

bool is_reordering_possible(const Comm& comm) {
  if (get_config().reordering == Config::Reordering::off || comm.get_size() <= 2) return false;
  bool spans_nodes = false;
  for (Rank rank = 0; rank < comm.get_size(); ++rank) {
    // The placement of another job is unknown.
    if (!get_runtime().get_process_table().is_in_own_job(comm.get_members()[rank])) return false;
    spans_nodes |= get_member_node(comm, rank) != get_member_node(comm, 0);
  }
  return spans_nodes || considers_numa_domains();
}

Rank find_own_vertex(const Comm& comm, int vertex_count, const topo::Grid& grid) {
  return map_own_rank(comm, vertex_count, true,
                      [&](const auto& locations) { return topo::map_grid(grid, locations); });
}

Rank find_own_vertex(const Comm& comm, int vertex_count, const topo::DirectedGraph& graph) {
  return map_own_rank(comm, vertex_count,
                      std::ssize(graph.neighbors) <= topo::tuning::max_mapped_edge_count,
                      [&](const auto& locations) { return topo::map_graph(graph, locations); });
}

Ref<Comm> create_reordered_comm(Comm& parent, Rank own_vertex) {
  if (own_vertex != undefined && own_vertex != parent.get_rank()) record_reordering();
  return split_comm(parent, own_vertex == undefined ? undefined : 0, own_vertex);
}

std::vector<Rank> map_distributed_graph(Comm& parent, std::span<const Rank> destinations,
                                        std::span<const int> weights) {
  if (!is_reordering_possible(parent)) return {};
  std::int64_t edge_count = std::ssize(destinations);
  const Buffer count_buffer{reinterpret_cast<std::byte*>(&edge_count), 1,
                            &Datatype::get_named(TypeId::int64)};
  run_task(parent.get_vci(), coll::allreduce(parent.get_team(), count_buffer, count_buffer,
                                             Op::get_named(OpId::sum)));
  if (edge_count == 0 || edge_count > topo::tuning::max_mapped_edge_count) return {};

  std::vector<int> vertex_by_rank = map_gathered_graph(parent, destinations, weights);
  vertex_by_rank.resize(parent.get_size());
  run_task(
      parent.get_vci(),
      coll::bcast(parent.get_team(),
                  make_byte_buffer(vertex_by_rank.data(), parent.get_size() * sizeof(int)), 0));
  if (std::ranges::is_sorted(vertex_by_rank)) return {};
  if (vertex_by_rank[parent.get_rank()] != parent.get_rank()) record_reordering();
  std::vector<Rank> rank_by_vertex(parent.get_size());
  for (Rank rank = 0; rank < parent.get_size(); ++rank) rank_by_vertex[vertex_by_rank[rank]] = rank;
  return rank_by_vertex;
}

}  // namespace dunlin
