// What the simulations put in place of the engine. The shared-memory contexts, the heap and the
// copies are the production code.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "coll/environment.hpp"
#include "os/shared_file.hpp"
#include "topo/machine.hpp"

namespace dunlin::test {

struct Cluster {
  topo::Machine machine;
  int ranks = 0;
  int nodes = 1;
  bool is_round_robin = false;  // over the nodes, and over each one's packages
  std::string hierarchy = "auto";
  bool is_oversubscribed = false;
  bool prefers_cma = false;
  bool has_synchronous_sends = false;     // as if the sender had no credits
  bool fails_context_allocation = false;  // in every process
  std::string forced_algorithms{};        // as in DUNLIN_COLL_ALGORITHM
  int nics_per_node = 1;

  int get_ranks_per_node() const { return static_cast<int>(divide_round_up(ranks, nodes)); }
  int get_node(int rank) const {
    return is_round_robin ? rank % nodes : rank / get_ranks_per_node();
  }
  int get_local_rank(int rank) const {
    return is_round_robin ? rank / nodes : rank % get_ranks_per_node();
  }
  int get_nic(int rank) const {
    return get_local_rank(rank) * nics_per_node / get_ranks_per_node();
  }
  // The ranks of a node are spread evenly over its hardware threads.
  topo::CpuSet get_cpus(int rank) const;
};

// Requests need a VCI, which a simulation never polls.
Vci& get_idle_vci();
Request& make_request();

struct Message {
  std::vector<std::byte> data;
  Rank source;              // as in the envelope
  Request* send = nullptr;  // completes on delivery
  double send_time = 0;

  Message(const ConstBuffer& buffer, Rank source);
  void deliver(Request& receive, const Buffer& target, Tag tag) const;
};

using MessageAddress = std::tuple<int, int, Context, Tag>;  // to, from

struct MatchQueue {
  std::deque<Message> messages;
  std::deque<std::pair<Request*, Buffer>> receives;
};

// One segment for all nodes. Rank r has the control block r modulo `control_block_count`.
struct SimulatedMemory {
  SimulatedMemory(const Cluster& cluster, int control_block_count);

  os::Fd file = os::make_shared_file("simulation");
  shm::SharedSegment segment;
  shm::Heap heap;
  std::deque<shm::LocalPeer> local_peers;
  coll::NodeMapCache node_maps;
};

// A subclass provides `send` and `receive`.
class SimulatedProcess : coll::MessageTransport,
                         coll::NodeTopology,
                         coll::CopyTuning,
                         coll::MismatchDetector {
 public:
  SimulatedProcess(const Cluster& cluster, SimulatedMemory& memory, int rank);
  SimulatedProcess(const SimulatedProcess&) = delete;
  SimulatedProcess& operator=(const SimulatedProcess&) = delete;
  virtual ~SimulatedProcess() = default;

  coll::Environment& get_environment() { return environment_; }
  int get_rank() const { return rank_; }
  os::EventCount& get_event_count() {
    return get_local_peer(Proc(rank_)).get_control_block().wakeup_event;
  }

 private:
  void send_notification(Vci& vci, const Envelope& to) override { send(vci, to, {}).abandon(); }
  // No other rank runs during this call, so none is reading an exported buffer.
  void wait_until(Vci& /*vci*/, const std::function<bool()>& /*condition*/) override {}

  bool is_wait_long(coll::WaitState& /*wait_state*/) override {
    return get_event_count().has_waiters();
  }
  std::optional<std::uint32_t> find_mismatch(const coll::CollectiveCall& /*call*/, Proc /*awaited*/,
                                             coll::WaitState& /*wait_state*/) override {
    return {};
  }
  void discard_mismatch_probes(const coll::Team& /*team*/) override {}
  CheckResult check_no_unmatched_messages() override { return {}; }

  std::optional<int> get_node(Proc proc) override { return cluster_.get_node(to_index(proc)); }
  bool uses_tcp() override { return false; }
  coll::NicInfo get_nic_info() override {
    return {cluster_.nics_per_node, cluster_.get_nic(rank_)};
  }
  shm::LocalPeer& get_local_peer(Proc proc) override;
  shm::Heap& get_heap() override { return memory_.heap; }
  MemoryHandle get_memory_handle(const void* start, Bytes size) override {
    return memory_.heap.get_memory_handle(start, size);
  }
  topo::Hierarchy build_hierarchy(std::span<const topo::CpuSet> cpus) override {
    return topo::group_ranks(cluster_.machine, cpus,
                             topo::parse_hierarchy_types(cluster_.hierarchy));
  }
  bool is_oversubscribed() override { return cluster_.is_oversubscribed; }
  std::optional<CopyMethod> get_copy_method() override {
    return cluster_.prefers_cma ? CopyMethod::single_copy : CopyMethod::pipelined;
  }
  bool is_single_copy_allowed() override { return true; }
  bool is_tuning_enabled() override { return false; }  // a seed must decide the whole run
  void store_calibration(CopyMethod /*method*/) override {}

  const Cluster& cluster_;
  SimulatedMemory& memory_;
  int rank_;
  coll::Environment environment_;
};

}  // namespace dunlin::test
