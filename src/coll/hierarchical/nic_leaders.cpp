#include "coll/hierarchical/nic_leaders.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "coll/agree.hpp"
#include "coll/p2p/algorithms.hpp"

namespace dunlin::coll::hierarchical {
namespace {

// The first local rank of each NIC, and further ranks if some NICs are unused. Their number decides
// the order of a reduction, so it must not depend on the NICs that other jobs have claimed.
std::vector<Rank> choose_local_leaders(std::span<const NicInfo> nics) {
  const auto leader_count = std::clamp<std::size_t>(
      nics[0].host_nic_count, 1, std::min(nics.size(), tuning::max_leaders_per_node));
  std::set<Rank> leaders;
  std::set<int> used_nics;
  for (Rank rank = 0; rank < std::ssize(nics) && leaders.size() < leader_count; ++rank) {
    if (used_nics.insert(nics[rank].primary_nic).second) leaders.insert(rank);
  }
  for (Rank rank = 0; leaders.size() < leader_count; ++rank) leaders.insert(rank);
  return {leaders.begin(), leaders.end()};
}

}  // namespace

// No rank learns the choices of the other nodes, only whether all are equal. If they are not, the
// leaders are evenly spaced, which suits ranks that are bound in order.
Task elect_nic_leaders(CollectiveCall call, std::vector<NicLeaders>& nic_leaders) {
  const TeamHierarchy& hierarchy = call.get_team().get_hierarchy();
  const CollectiveCall node_call = call.with_subteam(hierarchy.get_node_team());
  const NicInfo own_nic = call.get_team().get_environment().topology.get_nic_info();
  std::vector<NicInfo> nics(node_call.size());
  co_await p2p::run_allgather_bruck(node_call, make_byte_buffer(&own_nic, sizeof own_nic),
                                    make_byte_buffer(nics.data(), sizeof own_nic));
  const std::vector<Rank> local_leaders = choose_local_leaders(nics);

  const std::uint64_t hash = hash_values(local_leaders);
  std::array flags{hash, ~hash, std::uint64_t{1} << local_leaders.size()};
  co_await agree_by_node(call, flags);
  const bool are_nodes_equal = (flags[0] & flags[1]) == 0;
  const int leader_count = std::countr_zero(flags[2]);

  for (int index = 0; leader_count > 1 && index < leader_count; ++index) {
    const auto get_local_leader = [&](int node) {
      const auto node_size = static_cast<int>(hierarchy.get_ranks_of_node(node).size());
      return are_nodes_equal ? local_leaders[index] : index * node_size / leader_count;
    };
    std::vector<Proc> processes(hierarchy.get_node_count());
    for (int node = 0; node < hierarchy.get_node_count(); ++node) {
      processes[node] =
          call.get_team().get_members()[hierarchy.get_ranks_of_node(node)[get_local_leader(node)]];
    }
    nic_leaders.push_back(
        {get_local_leader(hierarchy.get_node_index()), RankMap(std::move(processes))});
  }
}

}  // namespace dunlin::coll::hierarchical
