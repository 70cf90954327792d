// The private memory of one rank's engine and transport in a large job. Its peers do not exist:
// the rank only prepares to communicate with them.

#include <numeric>
#include <print>
#include <set>

#include "engine/runtime.hpp"
#include "fabric/simulated_process.hpp"
#include "os/shared_file.hpp"
#include "support/allocated_bytes.hpp"

namespace dunlin {
namespace {

constexpr int ranks_per_node = 128;

using test::get_allocated_bytes;

// Those of recursive doubling and of dissemination, in both directions.
std::set<Proc> list_logarithmic_peers(int rank, int job_size) {
  std::set<Proc> peers;
  for (int distance = 1; distance < job_size; distance *= 2) {
    for (const int peer : {rank ^ distance, rank + distance, rank + job_size - distance}) {
      peers.insert(Proc(peer % job_size));
    }
  }
  return peers;
}

struct MemoryUse {
  std::int64_t idle_bytes;  // with every VCI open, and without the provider's endpoint
  std::int64_t peer_bytes;  // for the connections of all VCIs
  std::int64_t peer_count;
};

// Every VCI connects to the ranks of its node and to `list_logarithmic_peers`.
MemoryUse measure_memory_use(int job_size) {
  const os::Fd node_memory = os::make_shared_file("dunlin-test");
  boot::Placement placement{.rank = job_size - 1, .size = job_size, .key = 1};
  placement.node_count = job_size / ranks_per_node;
  placement.local_ranks.resize(ranks_per_node);
  std::ranges::iota(placement.local_ranks, job_size - ranks_per_node);
  placement.local_index = ranks_per_node - 1;
  placement.node_memory = node_memory.get();
  std::set<Proc> peers = list_logarithmic_peers(placement.rank, job_size);
  for (const int rank : placement.local_ranks) peers.insert(Proc(rank));

  std::int64_t initial_bytes = get_allocated_bytes();
  Runtime runtime(placement);
  const auto open_vci = [&](int vci_index) {
    const std::scoped_lock lock(runtime.get_vci(vci_index));
    runtime.get_vci(vci_index).get_network_endpoint();
  };
  runtime.get_vci(0);
  initial_bytes -= get_allocated_bytes();
  open_vci(0);
  runtime.get_progress_service().stop_thread();
  initial_bytes += get_allocated_bytes();
  for (int vci_index = 1; vci_index < shm::vci_count; ++vci_index) open_vci(vci_index);
  const std::int64_t idle_bytes = get_allocated_bytes();

  const std::string address = runtime.get_network().get_address(runtime.get_self());
  for (const Proc peer : peers) {
    const bool is_local = runtime.get_process_table().find_local_peer(peer);
    if (!is_local) runtime.get_network().add_address(peer, address);
    runtime.test_open_vcis([&](Vci& vci) {
      const std::scoped_lock lock(vci);
      vci.get_capabilities(peer);
      if (!is_local) vci.get_network_endpoint().monitor_peer(peer);
      return true;
    });
  }
  return {idle_bytes - initial_bytes, get_allocated_bytes() - idle_bytes, std::ssize(peers)};
}

TEST(MemoryScaling, GrowsWithThePeersInUseAndNotWithTheJob) {
  transport::select_loopback_tcp();
  const MemoryUse small = measure_memory_use(1024);
  const MemoryUse large = measure_memory_use(131'072);
  for (const MemoryUse& use : {small, large}) {
    std::println("{} bytes without peers, {} more with {} peers", use.idle_bytes, use.peer_bytes,
                 use.peer_count);
  }
  constexpr std::int64_t max_connection_bytes = 1280;
  constexpr std::int64_t allocator_tolerance_bytes = 64 << 10;
  EXPECT_LE(large.idle_bytes, small.idle_bytes + allocator_tolerance_bytes);
  EXPECT_LE(large.peer_bytes - small.peer_bytes,
            (large.peer_count - small.peer_count) * shm::vci_count * max_connection_bytes +
                allocator_tolerance_bytes);
  EXPECT_LE(large.idle_bytes + large.peer_bytes, 2 << 20);
}

}  // namespace
}  // namespace dunlin
