// A machine as a plain value, read from hwloc. Everything else in this directory is a pure
// function of it. Compare objects by their CPUs: a NUMA node may span packages or part of one.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topo/cpu_set.hpp"

namespace dunlin::topo {

enum class ObjectType { machine, package, die, numa, l3, l2, l1, core, thread };

inline constexpr std::array all_object_types = {
    ObjectType::machine, ObjectType::package, ObjectType::die,  ObjectType::numa,  ObjectType::l3,
    ObjectType::l2,      ObjectType::l1,      ObjectType::core, ObjectType::thread};

// hwloc's name, such as "NUMANode".
std::string_view get_type_name(ObjectType type);

// Accepts hwloc's names in any case, with or without "hwloc://", and short ones: numa, socket, l3.
std::optional<ObjectType> find_object_type(std::string_view name);

// A PCI function.
struct Device {
  std::string address;             // "0000:10:00.0"
  std::vector<std::string> names;  // "mlx5_0", "ib0", "cuda1"
  CpuSet local_cpus;               // the CPUs of its parent object
  std::vector<int> bridges;        // from its host bridge down; each has a unique index
  unsigned pci_class = 0;
  unsigned vendor = 0;
  bool supports_rdma = false;
};

struct Machine {
  // The CPUs of each object, by type and then in hwloc's order. Objects without CPUs are left out,
  // as are further NUMA nodes with the same CPUs. A type that the machine lacks has no objects.
  std::array<std::vector<CpuSet>, all_object_types.size()> objects;
  std::vector<Device> devices;

  const std::vector<CpuSet>& get_objects(ObjectType type) const {
    return objects[static_cast<int>(type)];
  }
  std::vector<CpuSet>& get_objects(ObjectType type) { return objects[static_cast<int>(type)]; }
  const CpuSet& get_cpus() const { return get_objects(ObjectType::machine).front(); }

  // The index of the smallest object of `type` that contains all of `cpus`, if any.
  std::optional<int> find_enclosing_object(ObjectType type, const CpuSet& cpus) const;
};

enum class DeviceDiscovery { disabled, enabled };

// Reads an hwloc XML file, or an hwloc description such as "pack:2 numa:2 l3:2 core:4 pu:2".
Machine load_xml_machine(const std::string& path);
Machine load_synthetic_machine(const std::string& description);

// This host, or its synthetic topology, loaded on first use. Loading takes a millisecond on a small
// machine and tens on a large one, and more with its devices.
const Machine& get_local_machine(DeviceDiscovery devices = DeviceDiscovery::disabled);

// Whether all of this host's CPUs are alike: one NUMA node, one L3 cache, one thread per core. This
// is much faster than loading the machine. False for a synthetic topology.
bool is_machine_flat();

// Whether HWLOC_XMLFILE or HWLOC_SYNTHETIC replaces the host's topology. Bindings are then planned
// but not applied. With HWLOC_THISSYSTEM=1 they describe this host, as at sites that cache it.
bool is_topology_synthetic();

}  // namespace dunlin::topo
