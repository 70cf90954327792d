#include "coll/environment.hpp"

#include <algorithm>

#include "base/config.hpp"
#include "base/no_destructor.hpp"
#include "base/path_decisions.hpp"
#include "boot/job.hpp"
#include "coll/collectives.hpp"
#include "engine/progress/wait.hpp"
#include "engine/runtime.hpp"
#include "transport/copy_method_tuner.hpp"

namespace dunlin::coll {
namespace {

class VciTransport final : public MessageTransport {
 public:
  Request& send(Vci& vci, const Envelope& envelope, const ConstBuffer& data) override {
    return vci.send(envelope, data);
  }
  Request& receive(Vci& vci, const MatchKey& key, const Buffer& target) override {
    return vci.receive(key, target);
  }
  void send_notification(Vci& vci, const Envelope& envelope) override {
    vci.send(envelope, {}, {}, SendMode::unthrottled).abandon();
  }
  void wait_until(Vci& vci, const std::function<bool()>& condition) override {
    dunlin::wait_until(vci, condition);
  }
};

class ProcessTopology final : public NodeTopology {
 public:
  std::optional<int> get_node(Proc proc) override {
    if (!get_runtime().get_process_table().is_in_own_job(proc)) return {};
    const boot::Placement& placement = get_runtime().get_placement();
    return placement.node_count == 1 ? 0 : placement.node_by_rank[to_index(proc)];
  }
  shm::LocalPeer& get_local_peer(Proc proc) override {
    return *get_runtime().get_process_table().find_local_peer(proc);
  }
  bool uses_tcp() override { return get_runtime().get_network().uses_tcp(); }
  NicInfo get_nic_info() override {
    const transport::Network& network = get_runtime().get_network();
    return {network.get_nic_counts().available, network.get_primary_nic()};
  }
  shm::Heap& get_heap() override { return get_runtime().get_heap(); }
  MemoryHandle get_memory_handle(const void* start, Bytes size) override {
    return get_runtime().get_user_heap().get_memory_handle(start, size);
  }

  topo::Hierarchy build_hierarchy(std::span<const topo::CpuSet> cpus) override {
    const std::string setting_value = get_config().hierarchy;
    std::vector<topo::ObjectType> types = topo::parse_hierarchy_types(setting_value);
    const char* flat_reason = nullptr;
    if (types.empty()) {
      flat_reason = "DUNLIN_HIERARCHY=flat";
    } else if (cpus.size() <= 2) {
      flat_reason = "two ranks need no levels";
    } else if (std::count(cpus.begin(), cpus.end(), cpus[0]) == std::ssize(cpus)) {
      flat_reason = "all ranks may run on the same CPUs";
    } else if (setting_value == "auto" && is_oversubscribed() && !topo::is_topology_synthetic()) {
      flat_reason = "oversubscribed";
    } else if (setting_value == "auto" && topo::is_machine_flat()) {
      flat_reason = "all cores share one cache and one memory";
    }
    topo::Hierarchy found =
        flat_reason ? topo::Hierarchy::make_flat(static_cast<int>(cpus.size()))
                    : topo::group_ranks(topo::get_local_machine(), cpus, std::move(types));
    record_path_decision("collectives within a node",
                         "shared memory, " + topo::summarize_hierarchy(found),
                         flat_reason ? flat_reason : "the levels that group the ranks' bindings");
    return found;
  }

  bool is_oversubscribed() override { return get_runtime().is_oversubscribed(); }
};

class ProcessCopyTuning final : public CopyTuning {
 public:
  std::optional<CopyMethod> get_copy_method() override {
    return CopyMethodTuner::get_collective_method();
  }
  bool is_single_copy_allowed() override { return CopyMethodTuner::is_single_copy_allowed(); }
  bool is_tuning_enabled() override { return !CopyMethodTuner::get_forced_method(); }
  void store_calibration(CopyMethod method) override {
    CopyMethodTuner::set_collective_method(method);
  }
};

}  // namespace

Environment& get_process_environment() {
  static constinit VciTransport transport;
  static constinit ProcessTopology topology;
  static constinit ProcessCopyTuning copy_tuning;
  static NoDestructor<NodeMapCache> node_maps;
  static NoDestructor<Environment> environment(transport, topology, copy_tuning,
                                               get_process_mismatch_detector(), *node_maps);
  return *environment;
}

void initialize() {
  get_process_environment().forced_algorithms =
      ForcedAlgorithms::parse(get_config().coll_algorithm);
}

}  // namespace dunlin::coll
