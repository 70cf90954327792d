#include "comm/topology.hpp"

#include <array>

namespace dunlin {

const Topology& get_topology(const Comm& comm) {
  if (!comm.topology) fail(ErrorClass::topology, "{} has no virtual topology", comm.describe());
  return *comm.topology;
}

const Topology& get_topology(const Comm& comm, TopologyKind kind) {
  const Topology& topology = get_topology(comm);
  if (topology.kind != kind) {
    constexpr std::array names = {"no", "a Cartesian", "a graph", "a distributed graph"};
    fail(ErrorClass::topology, "{} has {} topology, expected {} topology", comm.describe(),
         names[static_cast<int>(topology.kind)], names[static_cast<int>(kind)]);
  }
  return topology;
}

}  // namespace dunlin
