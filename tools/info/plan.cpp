#include "info/plan.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <print>
#include <ranges>

#include "base/config.hpp"
#include "base/error.hpp"
#include "base/format.hpp"
#include "topo/binding.hpp"
#include "topo/hierarchy.hpp"
#include "topo/nic_plan.hpp"
#include "transport/fabric/provider/provider.hpp"

namespace dunlin::info {
namespace {

std::string join_text(const auto& items, std::string_view separator) {
  return items | std::views::join_with(separator) | std::ranges::to<std::string>();
}

using Json = nlohmann::ordered_json;
using topo::Device;

std::string get_device_name(const Device& device) {
  return device.names.empty() ? device.address : device.names[0];
}

bool is_network_device(const Device& device) {
  return device.supports_rdma || device.pci_class >> 8 == 0x02;
}

std::vector<Device> find_matching_nics(const topo::Machine& machine,
                                       const std::vector<std::string>& patterns) {
  std::vector<Device> nics;
  std::vector<std::string> known_names;
  for (Device device : machine.devices) {
    if (is_network_device(device)) {
      known_names.insert(known_names.end(), device.names.begin(), device.names.end());
    }
    const auto matches = [&](const std::string& name) {
      return std::ranges::any_of(
          patterns, [&](auto& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
    };
    const auto unmatched_names = std::ranges::stable_partition(device.names, matches);
    if (unmatched_names.begin() != device.names.begin() ||
        (is_network_device(device) && matches(device.address))) {
      nics.push_back(device);
    }
  }
  if (nics.empty()) {
    fail(ErrorClass::arg, "--nics {} matches none of the machine's NICs ({})",
         join_text(patterns, ","), join_text(known_names, ", "));
  }
  return nics;
}

// A topology file has no provider to query: prefer InfiniBand and other fabrics, then RDMA NICs.
std::vector<Device> guess_nics(const topo::Machine& machine) {
  const auto get_score = [](const Device& device) {
    if (device.pci_class == 0x0207 || device.pci_class == 0x0208) return 3;
    return device.supports_rdma ? 2 : is_network_device(device) ? 1 : 0;
  };
  int best_score = 1;
  for (const Device& device : machine.devices) best_score = std::max(best_score, get_score(device));
  std::vector<Device> nics = machine.devices;
  std::erase_if(nics, [&](const Device& device) { return get_score(device) < best_score; });
  return nics;
}

std::vector<Device> list_provider_nics(const topo::Machine& machine) {
  std::vector<Device> nics;
  for (const fabric::Nic& nic : fabric::select_provider(false).nics) {
    if (!nic.is_candidate) continue;
    nics.push_back(topo::locate_nic(machine, {nic.name, nic.pci_address}));
    nics.back().names = {nic.name};
  }
  return nics;
}

std::vector<topo::RankLocation> make_rank_locations(const topo::Machine& machine,
                                                    const std::vector<topo::CpuSet>& cpus,
                                                    const std::vector<int>& gpus) {
  std::vector<topo::RankLocation> locations;
  for (std::size_t rank = 0; rank < cpus.size(); ++rank) {
    topo::VisibleGpu gpu = topo::VisibleGpu::read_environment();
    if (!gpus.empty()) {
      gpu.ordinal.fill(gpus[rank % gpus.size()]);
      if (!topo::locate_gpu(machine, gpu)) {
        fail(ErrorClass::arg, "--gpus names GPU {}, which the machine lacks", gpu.ordinal[0]);
      }
    }
    locations.push_back({cpus[rank], gpu});
  }
  return locations;
}

Json make_plan(const PlanOptions& options) {
  topo::BindingPolicy policy;
  if (options.map_by) policy.map_by = topo::parse_object_type("--map-by", *options.map_by);
  if (options.bind_to) policy.bind_to = topo::parse_object_type("--bind-to", *options.bind_to);
  const bool is_real_machine = !options.topology && !topo::is_topology_synthetic();
  const topo::Machine machine = options.topology
                                    ? topo::load_xml_machine(*options.topology)
                                    : topo::get_local_machine(topo::DeviceDiscovery::enabled);
  const int core_count = static_cast<int>(machine.get_objects(topo::ObjectType::core).size());
  const std::vector<topo::CpuSet> cpus =
      topo::plan_binding(machine, is_real_machine ? topo::get_allowed_cpus() : machine.get_cpus(),
                         options.rank_count.value_or(std::max(core_count, 1)), policy);

  std::vector<Device> nics = !options.nics.empty() ? find_matching_nics(machine, options.nics)
                             : is_real_machine     ? list_provider_nics(machine)
                                                   : guess_nics(machine);
  // The order in which a job indexes them.
  std::ranges::sort(nics, [](auto& a, auto& b) { return get_device_name(a) < get_device_name(b); });
  const std::vector<topo::RankLocation> locations =
      make_rank_locations(machine, cpus, options.gpus);
  std::vector<topo::NicAssignment> choices;
  if (!nics.empty()) choices = topo::plan_nics(machine, nics, locations);

  const auto get_enclosing_index = [&](topo::ObjectType type, const topo::CpuSet& set) {
    const std::optional<int> index = machine.find_enclosing_object(type, set);
    return index ? Json(*index) : Json();
  };
  const auto get_pci_address = [](const Device* device) {
    return device && !device->address.empty() ? Json(device->address) : Json();
  };
  Json plan = {{"ranks", Json::array()}, {"nics", Json::array()}};
  for (const Device& nic : nics) {
    plan["nics"].push_back({{"name", get_device_name(nic)},
                            {"pci", get_pci_address(&nic)},
                            {"near_cpus", topo::to_string(nic.local_cpus)},
                            {"ranks", 0}});
  }
  for (std::size_t rank = 0; rank < cpus.size(); ++rank) {
    Json row = {{"rank", rank},
                {"cpus", topo::to_string(cpus[rank])},
                {"package", get_enclosing_index(topo::ObjectType::package, cpus[rank])},
                {"numa", get_enclosing_index(topo::ObjectType::numa, cpus[rank])},
                {"gpu_pci", get_pci_address(topo::locate_gpu(machine, locations[rank].gpu))},
                {"nic", nullptr},
                {"nic_pci", nullptr},
                {"stripes_over", Json::array()},
                {"reason", "the machine has no NIC"}};
    if (!choices.empty()) {
      const topo::NicAssignment& choice = choices[rank];
      row["nic"] = get_device_name(nics[choice.order[0]]);
      row["nic_pci"] = get_pci_address(&nics[choice.order[0]]);
      for (int i = 0; i < choice.assigned_count; ++i) {
        row["stripes_over"].push_back(get_device_name(nics[choice.order[i]]));
      }
      row["reason"] = choice.describe_reason();
      plan["nics"][choice.order[0]]["ranks"] = choice.sharing_rank_count;
    }
    plan["ranks"].push_back(row);
  }
  plan["hierarchy"] = topo::format_hierarchy_tree(
      topo::group_ranks(machine, cpus, topo::parse_hierarchy_types(get_config().hierarchy)));
  return plan;
}

std::string format_cell(const Json& value) {
  if (value.is_array()) {
    std::string text;
    for (const Json& item : value) text += (text.empty() ? "" : ",") + format_cell(item);
    return text;
  }
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "-" : value.dump();
}

// One column for each key that some row has a value for.
void print_table(const Json& rows) {
  if (rows.empty()) return;
  std::vector<std::string> lines(rows.size() + 1);
  for (const auto& column : rows[0].items()) {
    std::vector<std::string> cells{column.key()};
    for (const Json& row : rows) cells.push_back(format_cell(row[column.key()]));
    if (std::all_of(cells.begin() + 1, cells.end(),
                    [](auto& text) { return text == "-" || text.empty(); })) {
      continue;
    }
    std::size_t width = 0;
    for (const std::string& text : cells) width = std::max(width, text.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      lines[i] += format_text("{:{}}  ", cells[i], width);
    }
  }
  for (const std::string& line : lines) {
    std::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace

void print_plan(const PlanOptions& options) {
  const Json plan = make_plan(options);
  if (options.json) {
    return std::print("{}\n", plan.dump(2, ' ', false, Json::error_handler_t::replace));
  }
  print_table(plan["ranks"]);
  std::print("\n");
  print_table(plan["nics"]);
  std::print("\nCollectives follow this hierarchy:\n{}", plan["hierarchy"].get<std::string>());
}

}  // namespace dunlin::info
