// Reads machines with hwloc. It is opened on first use, since linking it would cost every rank the
// loading of three more libraries.
#include <hwloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "base/format.hpp"
#include "base/no_destructor.hpp"
#include "os/environment.hpp"
#include "os/shared_library.hpp"
#include "os/text_file.hpp"
#include "topo/machine.hpp"

namespace dunlin::topo {
namespace {

struct Hwloc {
  os::SharedLibrary library{"libhwloc.so.15"};
#define DUNLIN_HWLOC(name) \
  decltype(&hwloc_##name) name = library.get_function<decltype(hwloc_##name)>("hwloc_" #name)
  DUNLIN_HWLOC(topology_init);
  DUNLIN_HWLOC(topology_destroy);
  DUNLIN_HWLOC(topology_load);
  DUNLIN_HWLOC(topology_set_components);
  DUNLIN_HWLOC(topology_set_flags);
  DUNLIN_HWLOC(topology_set_io_types_filter);
  DUNLIN_HWLOC(topology_set_synthetic);
  DUNLIN_HWLOC(topology_set_xmlbuffer);
  DUNLIN_HWLOC(get_obj_by_depth);
  DUNLIN_HWLOC(bitmap_next);
#undef DUNLIN_HWLOC
};

const Hwloc& get_hwloc() {
  static NoDestructor<Hwloc> functions;
  return *functions;
}

// hwloc's plugins bring in X11, OpenCL and libxml2, which take longer than all the rest of a job's
// start, and only a variable disables them. It is passed to hwloc through a copy of the environment
// that is never freed: unlike setenv, that is safe against concurrent getenv calls.
hwloc_topology_t create_topology() {
  const Hwloc& functions = get_hwloc();
  static NoDestructor<std::vector<std::vector<char*>>> copies;
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::vector<char*>& copy = copies->emplace_back(1, const_cast<char*>("HWLOC_PLUGINS_PATH="));
  for (char** entry = environ; entry && *entry; ++entry) copy.push_back(*entry);
  copy.push_back(nullptr);

  char** original = std::exchange(environ, copy.data());
  hwloc_topology_t topology = nullptr;
  const int result = functions.topology_init(&topology);
  environ = original;
  if (result != 0) fail_with_errno(ErrorClass::other, "hwloc_topology_init");
  return topology;
}

CpuSet get_object_cpus(hwloc_obj_t object) {
  CpuSet cpus;
  for (int cpu = -1;
       (cpu = get_hwloc().bitmap_next(object->cpuset, cpu)) >= 0 && cpu < CPU_SETSIZE;) {
    cpus.set(cpu);
  }
  return cpus;
}

void add_object(Machine& machine, hwloc_obj_t object, const CpuSet& cpus) {
  constexpr std::array<hwloc_obj_type_t, all_object_types.size()> types = {
      HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_DIE,  HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
      HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE, HWLOC_OBJ_PU};
  for (std::size_t i = 0; i < types.size(); ++i) {
    std::vector<CpuSet>& objects = machine.objects[i];
    if (types[i] == object->type && cpus.any() && (objects.empty() || objects.back() != cpus)) {
      objects.push_back(cpus);
    }
  }
}

// `parent_location` holds the CPUs and bridges above `parent`'s devices.
void add_devices(Machine& machine, hwloc_obj_t parent, const Device& parent_location) {
  for (hwloc_obj_t object = parent->io_first_child; object; object = object->next_sibling) {
    Device device = parent_location;
    if (object->type == HWLOC_OBJ_BRIDGE) {
      device.bridges.push_back(static_cast<int>(object->logical_index));
      add_devices(machine, object, device);
    } else if (object->type == HWLOC_OBJ_PCI_DEVICE) {
      const auto& pci = object->attr->pcidev;
      device.address =
          format_text("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
      device.pci_class = pci.class_id;
      device.vendor = pci.vendor_id;
      for (hwloc_obj_t os_device = object->io_first_child; os_device;
           os_device = os_device->next_sibling) {
        device.supports_rdma |= os_device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
        if (os_device->name) device.names.emplace_back(os_device->name);
      }
      machine.devices.push_back(std::move(device));
    }
  }
}

void add_tree(Machine& machine, hwloc_obj_t object, const CpuSet& parent_cpus) {
  const CpuSet cpus = get_object_cpus(object);
  add_object(machine, object, cpus);
  for (hwloc_obj_t child = object->first_child; child; child = child->next_sibling) {
    add_tree(machine, child, cpus.any() ? cpus : parent_cpus);
  }
  for (hwloc_obj_t child = object->memory_first_child; child; child = child->next_sibling) {
    add_tree(machine, child, cpus);
  }
  add_devices(machine, object, {.local_cpus = cpus.any() ? cpus : parent_cpus});
}

// `configure` selects hwloc's input, and `source` names that input in the error message.
template <class Configure>
Machine load_machine(DeviceDiscovery device_discovery, std::string_view source,
                     Configure configure) {
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology(
      create_topology(), get_hwloc().topology_destroy);
  if (device_discovery == DeviceDiscovery::enabled) {
    get_hwloc().topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  }
  Machine machine;
  if (configure(topology.get()) == 0 && get_hwloc().topology_load(topology.get()) == 0) {
    add_tree(machine, get_hwloc().get_obj_by_depth(topology.get(), 0, 0), {});
  }
  if (machine.get_objects(ObjectType::machine).empty()) {
    fail(ErrorClass::other, "hwloc cannot read {}", source);
  }
  return machine;
}

Machine load_local_machine(DeviceDiscovery device_discovery) {
  if (is_topology_synthetic()) {
    const std::string path = os::get_environment_variable("HWLOC_XMLFILE");
    return path.empty() ? load_synthetic_machine(os::get_environment_variable("HWLOC_SYNTHETIC"))
                        : load_xml_machine(path);
  }
  return load_machine(device_discovery, "this machine's topology", [](hwloc_topology_t topology) {
    // The x86 backend migrates the thread to every CPU, for data that Linux already provides.
    get_hwloc().topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    // Ranks in different cpusets must index the host's objects identically.
    return get_hwloc().topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  });
}

}  // namespace

Machine load_xml_machine(const std::string& path) {
  std::optional<std::string> text = os::read_text_file(path);
  if (!text) {
    fail_with_errno(ErrorClass::other, format_text("cannot read the topology file {}", path));
  }
  std::erase(*text, '\r');  // hwloc's own parser stops at one
  const char* reason = "it is malformed, or written by a newer hwloc";
  if (!text->contains("</topology>")) reason = "it is truncated before </topology>";
  if (!text->contains("<topology")) {
    reason = "it has no <topology> element; write one with lstopo FILE.xml";
  }
  return load_machine(DeviceDiscovery::enabled,
                      format_text("the topology file {}: {}", path, reason),
                      [&](hwloc_topology_t topology) {
                        return get_hwloc().topology_set_xmlbuffer(
                            topology, text->c_str(), static_cast<int>(text->size() + 1));
                      });
}

Machine load_synthetic_machine(const std::string& description) {
  return load_machine(DeviceDiscovery::disabled,
                      format_text("the machine description \"{}\"", description),
                      [&](hwloc_topology_t topology) {
                        return get_hwloc().topology_set_synthetic(topology, description.c_str());
                      });
}

const Machine& get_local_machine(DeviceDiscovery device_discovery) {
  if (device_discovery == DeviceDiscovery::enabled) {
    static NoDestructor<Machine> with_devices(load_local_machine(device_discovery));
    return *with_devices;
  }
  static NoDestructor<Machine> machine(load_local_machine(device_discovery));
  return *machine;
}

bool is_machine_flat() {
  const auto read = [](const char* file) {
    return os::read_text_file(format_text("/sys/devices/system/{}", file));
  };
  return !is_topology_synthetic() && read("node/online") == "0\n" &&
         read("cpu/smt/active") == "0\n" &&
         read("cpu/cpu0/cache/index3/shared_cpu_list").value_or("") == read("cpu/online");
}

bool is_topology_synthetic() {
  const bool is_overridden = !os::get_environment_variable("HWLOC_XMLFILE").empty() ||
                             !os::get_environment_variable("HWLOC_SYNTHETIC").empty();
  return is_overridden &&
         os::parse_int(os::get_environment_variable("HWLOC_THISSYSTEM")).value_or(0) == 0;
}

}  // namespace dunlin::topo
