#include "coll/simulated_process.hpp"

#include <algorithm>
#include <stdexcept>

#include "engine/runtime.hpp"

namespace dunlin::test {

topo::CpuSet Cluster::get_cpus(int rank) const {
  const auto& threads = machine.get_objects(topo::ObjectType::thread);
  const Bytes packages = machine.get_objects(topo::ObjectType::package).size();
  const Bytes local = get_local_rank(rank);
  if (!is_round_robin) return threads[local * threads.size() / get_ranks_per_node()];
  const Bytes threads_per_package = threads.size() / packages;
  return threads[local % packages * threads_per_package +
                 local / packages * threads_per_package /
                     divide_round_up(get_ranks_per_node(), packages)];
}

Vci& get_idle_vci() {
  static Vci& vci = (start_runtime(ThreadLevel::single), get_runtime().get_vci(0));
  return vci;
}

Request& make_request() { return Request::create(Request::Kind::operation, get_idle_vci()); }

Message::Message(const ConstBuffer& buffer, Rank source) : data(buffer.size()), source(source) {
  if (!data.empty()) pack(buffer, 0, data);
}

void Message::deliver(Request& receive, const Buffer& target, Tag tag) const {
  const Bytes size = std::min(data.size(), target.size());
  if (size > 0) unpack(target, 0, {data.data(), size});
  if (size < data.size()) receive.set_error({ErrorClass::truncate, "truncated"});
  receive.status = {source, tag, size};
  receive.complete();
  if (send) send->complete();
}

SimulatedMemory::SimulatedMemory(const Cluster& cluster, int control_block_count)
    : segment(file.get(), control_block_count), heap(segment) {
  get_idle_vci();
  for (int rank = 0; rank < control_block_count; ++rank) {
    shm::publish_control_block(segment.get_control_block(rank), segment.get_fd(),
                               topo::make_affinity_mask(cluster.get_cpus(rank)));
    local_peers.emplace_back(segment, rank);
  }
}

SimulatedProcess::SimulatedProcess(const Cluster& cluster, SimulatedMemory& memory, int rank)
    : cluster_(cluster),
      memory_(memory),
      rank_(rank),
      environment_{*this, *this, *this, *this, memory.node_maps} {
  environment_.forced_algorithms = coll::ForcedAlgorithms::parse(cluster.forced_algorithms);
  if (cluster.fails_context_allocation) environment_.registry.max_context_count = 0;
}

shm::LocalPeer& SimulatedProcess::get_local_peer(Proc proc) {
  if (get_node(proc) != cluster_.get_node(rank_)) {
    throw std::logic_error("a rank accessed the memory of another node");
  }
  return memory_.local_peers[to_index(proc) % memory_.local_peers.size()];
}

}  // namespace dunlin::test
