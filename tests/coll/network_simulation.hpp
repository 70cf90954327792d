// A whole cluster in one thread, as a discrete-event simulation of its network. The ranks run the
// production rule table and algorithms. What happens within a node takes no time.
#pragma once

#include <functional>
#include <memory>

#include "coll/collectives.hpp"
#include "coll/simulated_process.hpp"

namespace dunlin::test {

// A message occupies its sender's CPU, and then the NICs at both ends.
struct NetworkModel {
  static constexpr double latency = 1.5e-6;         // seconds
  static constexpr double send_overhead = 0.25e-6;  // seconds
  static constexpr double nic_bandwidth = 12.5e9;   // bytes per second
};

struct NetworkCost {
  std::uint64_t message_count = 0;
  Bytes byte_count = 0;
  int round_count = 0;  // of the longest chain of messages, each sent after the last has arrived
  double seconds = 0;
  // The most heap memory in use beyond that before the call, as a mean over the first node's ranks.
  Bytes peak_bytes_per_rank = 0;
};

class NetworkSimulation {
 public:
  // If `folded`, only the first node runs, and receives what it sends to the nodes at the same
  // distance. That is exact if all nodes do the same, and it avoids data of quadratic size.
  enum class Extent : std::uint8_t { all_nodes, folded };

  // `cluster` has equal nodes with consecutive ranks.
  NetworkSimulation(Cluster cluster, Extent extent);
  ~NetworkSimulation();

  // Starts `program` on all ranks at once, always on the same team. Throws on deadlock.
  NetworkCost run(const std::function<Task(coll::Team&)>& program);

 private:
  class Process;
  class Network;

  std::unique_ptr<Network> network_;
};

}  // namespace dunlin::test
