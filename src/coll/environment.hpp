// The interfaces through which collectives use the rest of the process. The tests implement them
// too, and so run hundreds of ranks in one thread.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/config.hpp"
#include "coll/mismatch/mismatch_detector.hpp"
#include "coll/node_map.hpp"
#include "coll/selection/forced_algorithms.hpp"
#include "coll/shm/context_registry.hpp"
#include "engine/envelope.hpp"
#include "engine/request/request.hpp"
#include "topo/hierarchy.hpp"
#include "transport/shm/single_copy/local_peer.hpp"

namespace dunlin::coll {

class MessageTransport {
 public:
  virtual Request& send(Vci& vci, const Envelope& envelope, const ConstBuffer& data) = 0;
  virtual Request& receive(Vci& vci, const MatchKey& key, const Buffer& target) = 0;
  // Sends a zero-byte message that may never be received.
  virtual void send_notification(Vci& vci, const Envelope& envelope) = 0;
  // Blocks, so it serves only the unwinding of a failed call.
  virtual void wait_until(Vci& vci, const std::function<bool()>& condition) = 0;

 protected:
  ~MessageTransport() = default;
};

struct NicInfo {
  int host_nic_count = 0;
  int primary_nic = 0;  // equal for the ranks of a host that share it
};

// Where processes run, and the memory that those on one node share.
class NodeTopology {
 public:
  // Returns nothing for a process of another job.
  virtual std::optional<int> get_node(Proc proc) = 0;
  // All ranks of a node get the same result.
  virtual bool is_oversubscribed() = 0;
  // All ranks of a job that spans nodes get the same result.
  virtual bool uses_tcp() = 0;
  // Of this process.
  virtual NicInfo get_nic_info() = 0;
  // Groups ranks by their CPU bindings.
  virtual topo::Hierarchy build_hierarchy(std::span<const topo::CpuSet> cpus) = 0;

  virtual shm::LocalPeer& get_local_peer(Proc proc) = 0;
  virtual shm::Heap& get_heap() = 0;
  // Describes a user buffer to local peers.
  virtual MemoryHandle get_memory_handle(const void* start, Bytes size) = 0;

 protected:
  ~NodeTopology() = default;
};

// The choice between single copy and copy-in/copy-out. One rank of each node reads it at setup, and
// sends it to the others.
class CopyTuning {
 public:
  // Empty until it has been forced or calibrated.
  virtual std::optional<CopyMethod> get_copy_method() = 0;
  virtual bool is_single_copy_allowed() = 0;
  // Whether a CallTuner may overrule it.
  virtual bool is_tuning_enabled() = 0;
  virtual void store_calibration(CopyMethod method) = 0;

 protected:
  ~CopyTuning() = default;
};

// Is called for each access to a slot, so that a simulation can count them.
class ReadObserver {
 public:
  virtual void record_publication(const void* slot) = 0;
  // It may be repeated for one publication.
  virtual void record_flag_read(const void* slot) = 0;
  virtual void record_read(Proc writer, Bytes size) = 0;

 protected:
  ~ReadObserver() = default;
};

struct Environment {
  MessageTransport& transport;
  NodeTopology& topology;
  CopyTuning& copy_tuning;
  MismatchDetector& mismatch_detector;
  NodeMapCache& node_maps;
  ReadObserver* read_observer = nullptr;
  ForcedAlgorithms forced_algorithms{};
  ShmContextRegistry registry{};
};

}  // namespace dunlin::coll
