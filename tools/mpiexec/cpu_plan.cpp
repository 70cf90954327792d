#include "mpiexec/cpu_plan.hpp"

#include <algorithm>
#include <functional>
#include <print>
#include <ranges>

#include "mpiexec/rankfile.hpp"
#include "os/text_file.hpp"

namespace dunlin::mpiexec {
namespace {

using topo::CpuSet;
using topo::ObjectType;

CpuSet get_usable_cpus(const Options& options) {
  const CpuSet allowed = topo::is_topology_synthetic() ? ~CpuSet() : topo::get_allowed_cpus();
  return options.core_list ? allowed & select_cores(topo::get_local_machine(), *options.core_list)
                           : allowed;
}

// Returns whole units of `usable`: all unclaimed ones, and claimed ones only to reach `unit_count`.
CpuSet avoid_claimed_cpus(const CpuSet& usable, const CpuSet& claimed, ObjectType unit,
                          std::size_t unit_count) {
  std::vector<CpuSet> units = topo::partition_by_type(topo::get_local_machine(), unit, usable);
  const auto claimed_units = std::ranges::stable_partition(
      units, [&](const CpuSet& cpus) { return !topo::has_overlap(cpus, claimed); });
  const std::size_t count = std::max(units.size() - claimed_units.size(), unit_count);
  return std::ranges::fold_left(units | std::views::take(count), CpuSet(), std::bit_or());
}

// The default policy needs the topology only on a machine with a hierarchy.
std::vector<CpuSet> plan_default_binding(int rank_count, const CpuSet& usable,
                                         const topo::BindingPolicy& policy) {
  if (rank_count == 1 || rank_count > static_cast<int>(usable.count()))
    return std::vector(rank_count, usable);
  if (!topo::is_machine_flat())
    return topo::plan_binding(topo::get_local_machine(), usable, rank_count, policy);
  topo::Machine flat;
  flat.get_objects(ObjectType::machine) = {usable};
  for (std::size_t cpu = 0; cpu < usable.size(); ++cpu) {
    if (usable[cpu]) flat.get_objects(ObjectType::core).emplace_back().set(cpu);
  }
  return topo::plan_binding(flat, usable, rank_count, policy);
}

}  // namespace

CpuSet CpuClaims::lock_and_read() {
  claims_.emplace().lock();
  CpuSet claimed = topo::get_allowed_cpus();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    claimed[cpu] = claimed[cpu] && claims_->count_claims(cpu, cpu + 1) > 0;
  }
  return claimed;
}

void CpuClaims::add_claims(const CpuSet& cpus) {
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (cpus[cpu]) claims_->add_claim(cpu);
  }
  claims_->unlock();
}

int count_mapped_ranks(const Options& options) {
  const topo::Machine& machine = topo::get_local_machine();
  const std::size_t object_count =
      topo::partition_by_type(machine, *options.binding.map_by,
                              get_usable_cpus(options) & machine.get_cpus())
          .size();
  return static_cast<int>(
      std::min<std::size_t>(object_count * options.binding.ranks_per_object, max_rank_count));
}

std::vector<CpuSet> plan_cpus(const Options& options, int rank_count,
                              std::span<const std::string> cores_by_rank, CpuClaims* claims) {
  if (!cores_by_rank.empty()) {
    const auto select = [](const std::string& cores) {
      return select_cores(topo::get_local_machine(), cores);
    };
    return cores_by_rank | std::views::transform(select) | std::ranges::to<std::vector>();
  }
  topo::BindingPolicy policy = options.binding;
  CpuSet usable = get_usable_cpus(options);
  if (!topo::is_topology_synthetic()) {
    if (policy.bind_to == ObjectType::machine) return std::vector(rank_count, usable);
    if (!policy.bind_to && !policy.map_by && policy.cpus_per_rank == 0)
      return plan_default_binding(rank_count, usable, policy);
  }
  const topo::Machine& machine = topo::get_local_machine();
  // Mapping by core would leave each rank's threads one core.
  const int thread_count =
      std::ranges::max(options.programs | std::views::transform(get_thread_count));
  if (!policy.bind_to && policy.cpus_per_rank == 0 && policy.map_by >= ObjectType::core &&
      thread_count > 1 &&
      std::int64_t{rank_count} * thread_count <=
          std::ssize(
              topo::partition_by_type(machine, policy.cpu_unit, usable & machine.get_cpus()))) {
    policy.cpus_per_rank = thread_count;
  }
  const bool should_claim = claims && !topo::is_topology_synthetic() &&
                            policy.ranks_per_object == 0 &&
                            (policy.bind_to >= ObjectType::core || policy.cpus_per_rank > 0);
  if (should_claim) {
    const ObjectType unit = policy.cpus_per_rank > 0 ? policy.cpu_unit : *policy.bind_to;
    const std::size_t unit_count =
        static_cast<std::size_t>(rank_count) * std::max(policy.cpus_per_rank, 1);
    usable = avoid_claimed_cpus(usable, claims->lock_and_read(), unit, unit_count);
  }
  std::vector<CpuSet> plan = topo::plan_binding(machine, usable, rank_count, policy);
  if (should_claim) claims->add_claims(std::ranges::fold_left(plan, CpuSet(), std::bit_or()));
  return plan;
}

int get_thread_count(const Program& program) {
  const std::string value = find_variable_value(program, "OMP_NUM_THREADS");
  return std::max(os::parse_int(value.substr(0, value.find(','))).value_or(1), 1);
}

bool warn_of_oversubscribed_threads(const Program& program, int rank, const CpuSet& cpus) {
  const int thread_count = get_thread_count(program);
  if (cpus == topo::get_allowed_cpus() || thread_count <= static_cast<int>(cpus.count()))
    return false;
  std::println(
      stderr,
      "mpiexec: warning: OMP_NUM_THREADS is {0}, but rank {1} is bound to only the CPUs {2}; "
      "use --cpus-per-proc {0}, fewer ranks, or --bind-to none",
      thread_count, rank, topo::to_string(cpus));
  return true;
}

}  // namespace dunlin::mpiexec
