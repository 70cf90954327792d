// Communicator splits. One allgather distributes each rank's color, key and proposed context id.
// Cost: O(P) memory and O(P log P) time on every rank.
#include <algorithm>
#include <array>
#include <ranges>

#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "comm/constructors.hpp"
#include "comm/hint_agreement.hpp"
#include "comm/intercomm.hpp"
#include "engine/request/task_request.hpp"
#include "engine/runtime.hpp"
#include "topo/machine.hpp"

namespace dunlin {
namespace {

using topo::ObjectType;

constexpr std::string_view resource_key = "mpi_hw_resource_type";
// Asks for a second allgather, in which ranks that passed MPI_UNDEFINED must also take part.
constexpr int unguided_color = -1;

struct SplitEntry {
  int color;
  int key;
  ContextId proposed_id;
};

template <class T>
Task allgather_values(coll::Team& team, const T& local_data, std::vector<T>& gathered) {
  gathered.resize(team.size());
  return coll::allgather(team, make_byte_buffer(&local_data, sizeof(T)),
                         make_byte_buffer(gathered.data(), sizeof(T)));
}

// The unopened communicator of the ranks of `parent.get_merged_team()` that have this rank's color.
// Null if either group of an intercommunicator would be empty.
Ref<Comm> build_split_comm(Comm& parent, std::span<const SplitEntry> entries,
                           ContextId& context_id) {
  const coll::Team& team = parent.get_merged_team();
  const int color = entries[team.get_rank()].color;
  if (color == undefined) return {};
  const auto select_members = [&](Rank first, int count) {
    std::vector<Rank> ranks;
    ranks.reserve(count);
    for (Rank rank = first; rank < first + count; ++rank) {
      if (entries[rank].color == color) ranks.push_back(rank);
    }
    std::ranges::sort(ranks, [&](Rank a, Rank b) {
      return std::pair(entries[a].key, a) < std::pair(entries[b].key, b);
    });
    std::vector<Proc> procs(ranks.size());
    std::ranges::transform(ranks, procs.begin(),
                           [&](Rank rank) { return team.get_members()[rank]; });
    return RankMap(std::move(procs));
  };

  Membership membership;
  membership.is_local_first = parent.get_membership().is_local_first;
  const int remote_size = parent.get_membership().remote.size();
  membership.local = select_members(membership.is_local_first ? 0 : remote_size, parent.get_size());
  membership.rank = membership.local.find_rank(team.get_members()[team.get_rank()]);
  if (parent.is_inter()) {
    membership.remote =
        select_members(membership.is_local_first ? parent.get_size() : 0, remote_size);
    if (membership.remote.size() == 0) return {};
  }
  context_id = std::ranges::find_if(entries, [&](const SplitEntry& other) {
                 return other.color == color;
               })->proposed_id;
  return make_ref<Comm>(std::move(membership), parent.get_explicit_errhandler(),
                        parent.get_session());
}

// A rank's location in the hardware topology.
struct RankLocation {
  static constexpr std::int16_t no_object = -1;

  std::uint64_t node_id;  // equal for processes that share memory, also of different jobs
  // For each object type, the index of the object that contains all the rank's CPUs, or
  // `no_object`.
  std::array<std::int16_t, topo::all_object_types.size()> object_indices;

  std::int16_t get_object_index(ObjectType type) const {
    return object_indices[static_cast<int>(type)];
  }
  int get_color(ObjectType type) const {
    return get_object_index(type) == no_object ? undefined : get_object_index(type);
  }
};

RankLocation get_own_location() {
  const boot::Placement& placement = boot::get_job().get_placement();
  RankLocation location{};
  const topo::Machine& machine = topo::get_local_machine();
  const auto cpus =
      topo::is_topology_synthetic() ? topo::make_cpu_set(placement.cpus) : topo::get_allowed_cpus();
  for (const ObjectType type : topo::all_object_types) {
    if (type == ObjectType::machine) continue;
    location.object_indices[static_cast<int>(type)] = static_cast<std::int16_t>(
        machine.find_enclosing_object(type, cpus).value_or(RankLocation::no_object));
  }
  return location;
}

// The object type that a guided split specifies. Shared memory maps to the node.
std::optional<ObjectType> get_guided_object_type(SplitType type, const Info* info) {
  constexpr std::pair<SplitType, ObjectType> fixed_types[] = {
      {SplitType::shared, ObjectType::machine}, {SplitType::package, ObjectType::package},
      {SplitType::numa, ObjectType::numa},      {SplitType::l3, ObjectType::l3},
      {SplitType::l2, ObjectType::l2},          {SplitType::l1, ObjectType::l1},
      {SplitType::core, ObjectType::core},      {SplitType::thread, ObjectType::thread}};
  for (const auto& [split_type, object_type] : fixed_types) {
    if (split_type == type) return object_type;
  }
  const auto name = get_info_value(info, resource_key);
  if (type == SplitType::none || type == SplitType::hw_unguided || !name) return std::nullopt;
  return name == "mpi_shared_memory" ? ObjectType::machine : topo::find_object_type(*name);
}

// The object type that covers the most ranks and, among those, yields the fewest strict subsets.
// All ranks compute the same result.
std::optional<ObjectType> find_coarsest_partition(std::span<const SplitEntry> entries,
                                                  std::span<const RankLocation> gathered) {
  std::optional<ObjectType> best;
  std::pair<std::ptrdiff_t, std::ptrdiff_t> best_cost;
  for (const ObjectType type : topo::all_object_types) {
    std::vector<std::pair<std::uint64_t, int>> domain_keys;
    for (const auto [entry, location] : std::views::zip(entries, gathered)) {
      if (entry.color != undefined && location.get_color(type) != undefined) {
        domain_keys.emplace_back(location.node_id, location.get_color(type));
      }
    }
    const std::ptrdiff_t excluded_count = std::ssize(gathered) - std::ssize(domain_keys);
    std::ranges::sort(domain_keys);
    const std::pair cost(excluded_count,
                         std::ranges::unique(domain_keys).begin() - domain_keys.begin());
    const bool is_partition = cost.second > (excluded_count > 0 ? 0 : 1);
    if (is_partition && (!best || cost < best_cost)) {
      best = type;
      best_cost = cost;
    }
  }
  return best;
}

// Collective. Replaces each `unguided_color` by the index of an object of the returned type.
std::optional<ObjectType> assign_unguided_colors(Comm& parent, std::span<SplitEntry> entries) {
  const boot::Placement& placement = boot::get_job().get_placement();
  // Only several jobs need the host id, which costs a request to the launcher for each node.
  const std::uint64_t host_id =
      spans_jobs(parent) ? get_runtime().get_process_table().get_shared_memory_host_id() : 0;
  RankLocation own_location = get_own_location();
  own_location.node_id =
      host_id != 0 ? host_id : placement.key + placement.node_by_rank[placement.rank];
  std::vector<RankLocation> gathered;
  run_task(parent.get_vci(), allgather_values(parent.get_merged_team(), own_location, gathered));
  const std::optional<ObjectType> type = find_coarsest_partition(entries, gathered);
  for (const auto [entry, location] : std::views::zip(entries, gathered)) {
    if (entry.color == unguided_color) entry.color = type ? location.get_color(*type) : undefined;
  }
  return type;
}

// The color of a split by the process set called `name`: its first member's rank in the job.
int get_pset_color(const Comm& parent, std::string_view name) {
  if (!parent.get_session()) return undefined;
  try {
    return static_cast<int>(to_index(Session::get_pset_members(name)[0]));
  } catch (const Error&) {
    return undefined;  // as the standard specifies for an unknown name
  }
}

}  // namespace

Ref<Comm> split_comm(Comm& parent, int color, int key) {
  if (color < 0 && color != undefined) {
    fail(ErrorClass::arg, "color is {}, expected MPI_UNDEFINED or at least 0", color);
  }
  const SplitEntry local_data{color, key, reserve_context_ids()};
  std::vector<SplitEntry> entries;
  run_task(parent.get_vci(), allgather_values(parent.get_merged_team(), local_data, entries));
  ContextId context_id;
  Ref<Comm> comm = build_split_comm(parent, entries, context_id);
  if (comm) comm->open(context_id);
  return comm;
}

Ref<Comm> split_comm_by_type(Comm& parent, SplitType type, int key, Info* info) {
  const bool is_unguided = type == SplitType::hw_unguided;
  std::optional<ObjectType> object_type = get_guided_object_type(type, info);
  const auto pset =
      type == SplitType::resource_guided ? get_info_value(info, "mpi_pset_name") : std::nullopt;
  if (pset && get_info_value(info, resource_key)) {
    fail(ErrorClass::info, "info has both mpi_pset_name and {}, expected one", resource_key);
  }
  SplitEntry local_data{is_unguided ? unguided_color : undefined, key, reserve_context_ids()};
  if (pset) {
    local_data.color = get_pset_color(parent, *pset);
  } else if (object_type) {
    local_data.color =
        object_type == ObjectType::machine ? 0 : get_own_location().get_color(*object_type);
  }

  // The two collectives run concurrently.
  HintAgreement agreement(Hints(Hint::Target::comm), info, Hints::Phase::creation);
  if (type == SplitType::none) agreement.clear_contribution();
  coll::Team& team = parent.get_merged_team();
  std::vector<SplitEntry> entries;
  Task reduction = agreement.start_reduction(team);
  run_task(parent.get_vci(),
           when_all(std::move(reduction), allgather_values(team, local_data, entries)));
  const Hints hints = agreement.get_hints();

  if (std::ranges::contains(entries, unguided_color, &SplitEntry::color)) {
    object_type = assign_unguided_colors(parent, entries);
  }
  // A color numbers an object within a node, or a process set within a job.
  ProcessTable& process_table = get_runtime().get_process_table();
  for (Rank rank = 0; rank < team.size(); ++rank) {
    const Proc proc = team.get_members()[rank];
    if (pset ? !process_table.is_in_own_job(proc) : !process_table.find_local_peer(proc)) {
      entries[rank].color = undefined;
    }
  }
  ContextId context_id;
  Ref<Comm> comm = build_split_comm(parent, entries, context_id);
  if (!comm) return comm;
  comm->open(context_id, hints);
  if (is_unguided && info) {
    info->set(resource_key, format_text("hwloc://{}", topo::get_type_name(*object_type)));
  }
  return comm;
}

Ref<Info> get_hardware_info() {
  const RankLocation location = get_own_location();
  Info::Entries entries;
  for (const ObjectType type : topo::all_object_types) {
    if (topo::get_local_machine().get_objects(type).empty()) continue;
    entries.emplace_back(
        format_text("hwloc://{}", topo::get_type_name(type)),
        location.get_object_index(type) == RankLocation::no_object ? "false" : "true");
  }
  return make_ref<Info>(std::move(entries));
}

}  // namespace dunlin
