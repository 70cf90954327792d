#include "topo/cpu_set.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/format.hpp"
#include "os/text_file.hpp"

namespace dunlin::topo {
namespace {

// Version 2 of cgroups keeps "QUOTA PERIOD" in one file, version 1 in two.
int read_cgroup_quota(const std::string& directory, bool is_cgroup_v2) {
  std::string text =
      os::read_text_file(directory + (is_cgroup_v2 ? "/cpu.max" : "/cpu.cfs_quota_us"))
          .value_or("");
  if (std::strtol(text.c_str(), nullptr, 10) <= 0) return CPU_SETSIZE;
  if (!is_cgroup_v2) text += os::read_text_file(directory + "/cpu.cfs_period_us").value_or("");
  char* end = nullptr;
  const long quota = std::strtol(text.c_str(), &end, 10);
  const long period = std::strtol(end, nullptr, 10);
  return period > 0 ? std::min<long>((quota + period - 1) / period, CPU_SETSIZE) : CPU_SETSIZE;
}

}  // namespace

std::string to_string(const CpuSet& cpus) {
  std::string text;
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) {
    if (!cpus[cpu]) continue;
    const std::size_t first = cpu;
    while (cpu + 1 < cpus.size() && cpus[cpu + 1]) ++cpu;
    text += format_text("{}{}", text.empty() ? "" : ",", first);
    if (cpu > first) text += format_text("-{}", cpu);
  }
  return text;
}

CpuSet get_allowed_cpus() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof mask, &mask) == 0 ? make_cpu_set(mask) : ~CpuSet();
}

int get_cpu_quota() {
  int quota = CPU_SETSIZE;
  // Each line is ID:CONTROLLERS:PATH.
  for (const std::string& line :
       os::split_text(os::read_text_file("/proc/self/cgroup").value_or(""), "\n")) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool is_cgroup_v2 = controllers.empty();
    if (!is_cgroup_v2 && controllers != "cpu" && controllers != "cpu,cpuacct") continue;
    const std::string root = is_cgroup_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (std::string path = line.substr(second + 1);; path.erase(path.rfind('/'))) {
      quota = std::min(quota, read_cgroup_quota(root + path, is_cgroup_v2));
      if (path.size() <= 1 || path[0] != '/') break;
    }
  }
  return quota;
}

}  // namespace dunlin::topo
