#include "topo/binding.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "base/error.hpp"

namespace dunlin::topo {
namespace {

using CpuSets = std::vector<CpuSet>;

// Assigns ranks to `parts` round-robin, skipping parts with no free `unit` until all are full.
std::vector<int> assign_round_robin(const Machine& machine, const CpuSets& parts, ObjectType unit,
                                    int rank_count) {
  std::vector<std::size_t> capacities;
  for (const CpuSet& part : parts) {
    capacities.push_back(partition_by_type(machine, unit, part).size());
  }
  const std::size_t max_capacity = *std::ranges::max_element(capacities);
  std::vector<int> part_by_rank;
  for (std::size_t round = 0; std::ssize(part_by_rank) < rank_count;
       round = (round + 1) % max_capacity) {
    for (int part = 0; part < std::ssize(parts) && std::ssize(part_by_rank) < rank_count; ++part) {
      if (round < capacities[part]) part_by_rank.push_back(part);
    }
  }
  return part_by_rank;
}

// Appends the shares of `parent_cpus` for `rank_count` consecutive ranks to `shares`. Going down
// the hierarchy, a level with fewer objects than ranks divides the ranks, and the first with enough
// is divided among them. So a share crosses a boundary only with complete objects on both sides.
void partition_cpus(const Machine& machine, const CpuSet& parent_cpus, ObjectType unit,
                    int rank_count, CpuSets& shares) {
  if (rank_count == 0) return;
  CpuSets parts;  // of the coarsest level that divides `parent_cpus`
  for (const ObjectType type :
       {ObjectType::package, ObjectType::numa, ObjectType::l3, ObjectType::core, unit}) {
    CpuSets candidate = partition_by_type(machine, type, parent_cpus);
    if (candidate.size() > 1 && (parts.empty() || candidate.size() < parts.size())) {
      parts = std::move(candidate);
    }
  }
  const int count = static_cast<int>(parts.size());
  if (rank_count == 1 || count == 0) {
    shares.insert(shares.end(), rank_count, parent_cpus);
  } else if (rank_count <= count) {
    for (int rank = 0; rank < rank_count; ++rank) {
      CpuSet& share = shares.emplace_back();
      for (int i = rank * count / rank_count; i < (rank + 1) * count / rank_count; ++i) {
        share |= parts[i];
      }
    }
  } else {
    const std::vector<int> part_by_rank = assign_round_robin(machine, parts, unit, rank_count);
    for (int part = 0; part < count; ++part) {
      partition_cpus(machine, parts[part], unit,
                     std::count(part_by_rank.begin(), part_by_rank.end(), part), shares);
    }
  }
}

// Appends `policy.cpus_per_rank` consecutive units of `domain` for each of `rank_count` ranks.
void pack_cpus(const Machine& machine, const CpuSet& domain, const BindingPolicy& policy,
               int rank_count, CpuSets& shares) {
  const CpuSets units = partition_by_type(machine, policy.cpu_unit, domain);
  if (std::int64_t{rank_count} * policy.cpus_per_rank > std::ssize(units)) {
    fail(
        ErrorClass::arg,
        "cannot bind {} ranks to {} {} each, since the CPUs {} have only {}; request fewer, or add "
        "--bind-to none",
        rank_count, policy.cpus_per_rank,
        policy.cpu_unit == ObjectType::core ? "cores" : "hardware threads", to_string(domain),
        units.size());
  }
  for (const auto& chunk :
       units | std::views::chunk(policy.cpus_per_rank) | std::views::take(rank_count)) {
    shares.push_back(std::ranges::fold_left(chunk, CpuSet(), std::bit_or()));
  }
}

void renumber_ranks(const Machine& machine, ObjectType type, CpuSets& plan) {
  const auto find_first_object = [&](ObjectType object_type, const CpuSet& cpus) {
    const CpuSets& objects = machine.get_objects(object_type);
    return std::ranges::find_if(objects,
                                [&](const CpuSet& object) { return has_overlap(object, cpus); }) -
           objects.begin();
  };
  std::ranges::stable_sort(
      plan, {}, [&](const CpuSet& cpus) { return find_first_object(ObjectType::core, cpus); });
  std::map<std::ptrdiff_t, int> rank_count_by_object;
  std::multimap<int, CpuSet> cpus_by_round;
  for (const CpuSet& cpus : plan) {
    cpus_by_round.emplace(rank_count_by_object[find_first_object(type, cpus)]++, cpus);
  }
  std::ranges::copy(cpus_by_round | std::views::values, plan.begin());
}

}  // namespace

CpuSets partition_by_type(const Machine& machine, ObjectType type, const CpuSet& parent_cpus) {
  CpuSets parts;
  CpuSet remaining = parent_cpus;
  for (const CpuSet& object : machine.get_objects(type)) {
    if (has_overlap(object, remaining)) parts.push_back(object & remaining);
    remaining &= ~object;
  }
  if (remaining.any()) parts.push_back(remaining);
  return parts;
}

ObjectType parse_object_type(std::string_view option, std::string_view value) {
  if (value == "none" || value == "slot" || value.empty()) return ObjectType::machine;
  if (const std::optional<ObjectType> type = find_object_type(value)) return *type;
  fail(ErrorClass::arg, "{} is \"{}\"; expected hwthread, core, l2, l3, numa, package or none",
       option, value);
}

CpuSets plan_binding(const Machine& machine, const CpuSet& allowed, int rank_count,
                     const BindingPolicy& policy) {
  const CpuSet usable = allowed & machine.get_cpus();
  if (usable.none()) {
    fail(ErrorClass::other, "none of the CPUs {} is among the machine's, {}", to_string(allowed),
         to_string(machine.get_cpus()));
  }
  if (policy.bind_to ? policy.bind_to == ObjectType::machine
                     : policy.cpus_per_rank == 0 && rank_count > static_cast<int>(usable.count())) {
    CpuSets unbound(rank_count, usable);
    return unbound;
  }
  const bool has_enough_cores =
      rank_count <= std::ssize(partition_by_type(machine, ObjectType::core, usable));
  const ObjectType unit = has_enough_cores ? ObjectType::core : ObjectType::thread;

  // A rank with several cores cannot be mapped to one.
  const bool is_unit_mapping = policy.cpus_per_rank > 0 && policy.map_by >= policy.cpu_unit;
  const CpuSets domains = partition_by_type(
      machine, is_unit_mapping ? ObjectType::machine : policy.map_by.value_or(ObjectType::machine),
      usable);
  std::vector<int> domain_by_rank = assign_round_robin(machine, domains, unit, rank_count);
  for (int rank = 0; policy.ranks_per_object > 0 && rank < rank_count; ++rank) {
    domain_by_rank[rank] = rank / policy.ranks_per_object % static_cast<int>(domains.size());
  }
  CpuSets plan(rank_count);
  for (int domain = 0; domain < std::ssize(domains); ++domain) {
    CpuSets shares;
    const int share_count = static_cast<int>(std::ranges::count(domain_by_rank, domain));
    if (policy.cpus_per_rank > 0) {
      pack_cpus(machine, domains[domain], policy, share_count, shares);
    } else {
      partition_cpus(machine, domains[domain], unit, share_count, shares);
    }
    auto share = shares.begin();
    for (int rank = 0; rank < rank_count; ++rank) {
      if (domain_by_rank[rank] == domain) plan[rank] = *share++;
    }
  }

  if (policy.rank_by) renumber_ranks(machine, *policy.rank_by, plan);
  if (policy.bind_to && (policy.cpus_per_rank == 0 || policy.bind_to < ObjectType::core)) {
    const CpuSets objects = partition_by_type(machine, *policy.bind_to, usable);
    for (CpuSet& cpus : plan) {
      cpus = *std::ranges::find_if(objects,
                                   [&](const CpuSet& object) { return has_overlap(object, cpus); });
    }
  }
  return plan;
}

CpuSet select_spare_cpus(const Machine& machine, const CpuSet& spare_cpus,
                         std::span<const CpuSet> bindings, int rank) {
  // A rank waits for its progress thread if that is preempted in the middle of a step.
  constexpr std::size_t max_ranks_per_cpu = 4;
  for (const ObjectType type :
       {ObjectType::l3, ObjectType::numa, ObjectType::package, ObjectType::machine}) {
    const std::optional<int> index = machine.find_enclosing_object(type, bindings[rank]);
    if (!index) continue;
    const CpuSet& domain = machine.get_objects(type)[*index];
    const std::size_t rank_count = std::ranges::count_if(
        bindings, [&](const CpuSet& cpus) { return has_overlap(cpus, domain); });
    if ((spare_cpus & domain).count() * max_ranks_per_cpu >= rank_count) return spare_cpus & domain;
  }
  return {};
}

}  // namespace dunlin::topo
