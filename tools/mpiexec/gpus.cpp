#include "mpiexec/gpus.hpp"

#include "base/error.hpp"
#include "device/detection.hpp"
#include "os/environment.hpp"
#include "os/text_file.hpp"
#include "topo/gpu_plan.hpp"

namespace dunlin::mpiexec {

ArgumentList assign_gpus(std::span<const topo::CpuSet> rank_cpus, int gpus_per_rank) {
  if (!device::is_supported()) {
    fail(ErrorClass::arg,
         "--gpus-per-proc needs a CUDA driver on this host, and a Dunlin with CUDA support");
  }
  const ArgumentList addresses = device::get_driver().list_pci_addresses();
  if (gpus_per_rank > std::ssize(addresses)) {
    fail(ErrorClass::arg, "--gpus-per-proc is {}; expected at most the number of visible GPUs, {}",
         gpus_per_rank, addresses.size());
  }
  const ArgumentList visible_names =
      os::split_text(os::get_environment_variable(visible_gpus_variable), ", ");
  ArgumentList values;
  for (const std::vector<int>& ordinals :
       topo::plan_gpus(topo::get_local_machine(topo::DeviceDiscovery::enabled), addresses,
                       rank_cpus, gpus_per_rank)) {
    std::string& value = values.emplace_back();
    for (const int ordinal : ordinals) {
      value += value.empty() ? "" : ",";
      value +=
          ordinal < std::ssize(visible_names) ? visible_names[ordinal] : std::to_string(ordinal);
    }
  }
  return values;
}

}  // namespace dunlin::mpiexec
