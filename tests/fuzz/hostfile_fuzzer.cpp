#include <cstdlib>

#include "base/error.hpp"
#include "base/format.hpp"
#include "mpiexec/hosts.hpp"

// Every accepted host must be safe to pass to ssh, and must survive a round trip through text.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace dunlin::mpiexec;
  std::vector<Host> hosts;
  try {
    hosts = parse_hosts({data, size}, "input");
  } catch (const dunlin::Error&) {
    return 0;
  }
  std::string serialized;
  for (const Host& host : hosts) {
    if (host.name.empty() || host.name[0] == '-' || host.slot_count < 0) std::abort();
    serialized += host.slot_count > 0 ? dunlin::format_text("{}:{}\n", host.name, host.slot_count)
                                      : host.name + "\n";
  }
  if (parse_hosts(serialized, "output") != hosts) std::abort();
  return 0;
}
