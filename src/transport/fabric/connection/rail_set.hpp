// One VCI's rails and peer paths. It posts work requests in order, queues those that the provider
// cannot accept yet, and polls for completions (rail_completions.cpp).
//
// A VCI starts on the process's shared rails. When its thread keeps finding them locked by another
// thread of the application, it opens a dedicated primary rail, and each path moves there once it
// is idle. The sequence numbers of datagrams preserve their order across that switch.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "os/descriptor_relay.hpp"
#include "transport/fabric/connection/peer.hpp"
#include "transport/fabric/connection/shared_rails.hpp"

namespace dunlin::fabric {

class RailSet {
 public:
  RailSet(std::shared_ptr<SharedRails> shared_rails, int vci_index);

  const FabricContext& get_context() const { return context_; }
  int get_vci_index() const { return vci_index_; }

  // Receives packets: the dedicated rail, or else the shared one.
  PrimaryRail& get_primary_rail() const { return *primary_rail_; }
  // Registers windows, whose keys must stay valid at the process's published address.
  PrimaryRail& get_shared_rail() const { return shared_rails_->get_primary_rail(); }
  // On the assigned NIC that is `stripe_index` after the primary rail's. Opens it on first use.
  Rail& get_assigned_rail(int stripe_index);
  Rail& get_rail(int nic);
  // This VCI's outstanding requests and remotely accessible regions; at 0 it need not poll `rail`.
  Bytes& get_use_count(Rail& rail) const { return rail.use_counts[vci_index_]; }

  bool has_dedicated_rail() const { return dedicated_rail_ != nullptr; }
  bool needs_dedicated_rail() const { return remaining_conflict_count_ == 0 && !is_disconnecting; }
  // If that fails, the VCI stays on the shared rails.
  void try_open_dedicated_rail();

  Peer& get_peer(Proc proc) {
    return last_peer_ && last_peer_->proc == proc ? *last_peer_ : find_or_add_peer(proc);
  }
  // Null if there has been no traffic with `proc` on this VCI.
  Peer* find_peer(Proc proc) const;
  std::deque<Peer>& get_peers() { return peers_; }
  // For traffic of the engine, as opposed to control packets.
  void record_traffic(Peer& peer) { has_new_traffic_ = peer.is_active = true; }

  // Whether a local NIC is on the network of `address`.
  bool is_on_local_network(const NicAddress& address) const { return select_nic(address, 0) >= 0; }
  // `stripe_index` selects among the local NICs on the network of `address`.
  PeerPath& get_stripe_path(Peer& peer, const NicAddress& address, int stripe_index);
  // To the peer's shared primary rail.
  PeerPath& get_window_path(Peer& peer);
  // Moves `path` to the dedicated rail of either end, if one has opened and the path is idle. Call
  // it only before a new packet or RDMA operation.
  void update_path(PeerPath& path) {
    if (path.is_outdated) [[unlikely]] {
      try_switch_path(path);
    }
  }

  // The request is posted by the next `flush_path`.
  void enqueue_request(PeerPath& path, WorkRequest& request);
  void flush_path(PeerPath& path);
  bool flush_all_paths() { return !pending_paths_.empty() && flush_pending_paths(); }
  PeerPath* get_first_pending_path() const { return pending_paths_.front(); }

  // Finishes the requests that the provider has completed. Returns whether there were any.
  bool poll_completions();
  // Whether all requests are complete, except those for dormant or failed peers.
  bool is_idle() const;

  // The next event of a rail, or the next request, then triggers `relay`.
  bool try_arm_relay(os::DescriptorRelay& relay);

  // Drops the peer's pending requests, and records a failure unless its termination is expected.
  void handle_lost_peer(Peer& peer, std::string_view cause);
  std::string describe_unreachable(const Peer& peer, std::string_view cause) const;
  // Drops the peer's pending requests, and records a failure in any case.
  void fail_peer(Peer& peer, std::string_view cause);

  // Failures, and datagrams for VCIs that are not open, are detected in the middle of the engine's
  // calls, so they are reported by a poll.
  bool has_unreported_failures() const { return !unreported_failures_.empty(); }
  bool has_unreported_events() const {
    return has_unreported_failures() || !requested_vcis_.empty();
  }
  void report_events(transport::PacketSink& sink);

  bool is_disconnecting = false;                  // this process needs nothing more from its peers
  IntrusiveList<WorkRequest> completed_receives;  // for the ReceiveQueue, in the order of arrival

 private:
  Peer& find_or_add_peer(Proc proc);
  int get_assigned_nic(int stripe_index) const;
  int select_nic(const NicAddress& address, int stripe_index) const;
  void connect_path(PeerPath& path);
  void try_switch_path(PeerPath& path);
  std::unique_lock<RailLock> try_lock_rail(Rail& rail);
  bool flush_pending_paths();
  void finish_request(WorkRequest& request);
  void handle_failed_request(WorkRequest& request, int error);
  void record_failure(Peer& peer, std::string message);

  // rail_completions.cpp
  bool handle_forwarded_events();
  bool poll_rail(Rail& rail, PrimaryRail* receiving_rail);
  bool read_error_completion(Rail& rail);
  bool route_event(RailEvent event);
  void handle_event(const RailEvent& event);
  void handle_failed_inject(const Rail& rail, int error);

  const std::shared_ptr<SharedRails> shared_rails_;
  const FabricContext& context_;
  const int vci_index_;
  RailLock dedicated_rail_lock_;  // never enabled
  std::unique_ptr<PrimaryRail> dedicated_rail_;
  PrimaryRail* primary_rail_;
  std::vector<Rail*> rails_;  // by NIC index; null until first use
  std::vector<Rail*> secondary_rails_;
  int remaining_conflict_count_;  // until it opens a dedicated rail; negative if it never will
  bool has_new_traffic_ = false;  // since the last counted conflict
  std::uint32_t poll_count_ = 0;

  std::deque<Peer> peers_;
  std::unordered_map<Proc, Peer*> peer_by_proc_;
  Peer* last_peer_ = nullptr;
  IntrusiveList<PeerPath> pending_paths_;
  std::uint64_t outstanding_count_ = 0;
  os::DescriptorRelay* armed_relay_ = nullptr;
  std::vector<std::pair<Proc, Error>> unreported_failures_;
  std::vector<int> requested_vcis_;
};

}  // namespace dunlin::fabric
