// One VCI's state for a process on another node, and the work requests queued for it.
#pragma once

#include <rdma/fabric.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/intrusive_list.hpp"
#include "os/clock.hpp"
#include "transport/fabric/wire.hpp"

namespace dunlin::fabric {

class Rail;
struct SendBuffer;
struct Peer;
struct PeerPath;

// One libfabric operation. The provider owns the context while it is in flight.
struct WorkRequest : fi_context2, ListNode<WorkRequest> {
  enum class Kind : std::uint8_t { datagram, tagged_receive, send, rdma };
  // From `try_post`: the request is already complete, and no completion will be reported.
  static constexpr ssize_t injected = 1;

  explicit WorkRequest(Kind kind) : fi_context2{}, kind(kind) {}
  WorkRequest(const WorkRequest&) = delete;
  WorkRequest& operator=(const WorkRequest&) = delete;

  // Submits it to the provider. Returns 0, `injected`, or libfabric's negative error.
  virtual ssize_t try_post() = 0;
  // `size` is the number of bytes received. This must not post other requests.
  virtual void handle_completion(Bytes size) = 0;

  void* get_context() { return static_cast<fi_context2*>(this); }
  static WorkRequest& from_context(void* context) {
    return static_cast<WorkRequest&>(*static_cast<fi_context2*>(context));
  }

  const Kind kind;
  int vci_index = 0;         // of its owner; a datagram names that in its header
  PeerPath* path = nullptr;  // null for a receive

 protected:
  ~WorkRequest() = default;
};

// From one local NIC to one endpoint of a peer.
struct PeerPath : ListNode<PeerPath> {
  static constexpr int max_probe_count = 4;

  PeerPath(Peer& peer, const NicAddress& address, int stripe_index)
      : peer(peer), address(address), stripe_index(stripe_index) {}

  Peer& peer;
  Rail* rail = nullptr;        // null until a flush connects the path
  Rail* first_rail = nullptr;  // before any switch
  fi_addr_t destination = FI_ADDR_NOTAVAIL;
  NicAddress address;
  const int stripe_index;
  bool is_outdated = false;  // one of its ends has opened a dedicated rail
  // A write precedes later packets only on its own path, until a datagram has followed it there.
  bool has_unordered_write = false;

  IntrusiveList<WorkRequest> pending_queue;  // not accepted by the provider yet
  bool is_pending = false;                   // it is in the RailSet's list of pending paths
  bool is_blocked = false;                   // the provider has rejected the first pending request
  // When both sides connect at once, libfabric's TCP provider may drop the new connection, and
  // silently what was sent on it. So the first operation is a probe, the only one in flight until
  // it is acknowledged. It is idempotent: a datagram, or a read that precedes the first RDMA
  // operation.
  WorkRequest* probe_request = nullptr;
  int remaining_probe_count = max_probe_count;  // 0 once a probe has succeeded
  std::uint32_t outstanding_count = 0;
  std::uint64_t completed_count = 0;
};

// One peer's packets since the last poll. SendCoalescer maintains it.
struct SendBurst {
  std::uint64_t poll_index = 0;
  os::Nanoseconds last_packet_time = 0;
  os::Nanoseconds send_duration = 0;  // of the last send
  std::uint32_t packet_count = 0;
  std::uint32_t previous_packet_count = 0;  // in the previous burst
  bool is_fast = false;                     // every interval was shorter than a send
  bool is_predicted = false;                // expected to repeat the previous burst
};

struct Peer {
  Peer(Proc proc, const EndpointAddress& endpoint_address)
      : proc(proc), endpoint_address(endpoint_address) {}

  void mark_terminated() {
    is_terminated = true;
    is_active = false;
    pending_disconnect_count = 0;
  }

  const Proc proc;
  const EndpointAddress& endpoint_address;            // in the AddressTable
  PeerPath path{*this, endpoint_address.address, 0};  // to the primary rail of its VCI

  std::unique_ptr<NicAddress> dedicated_address;  // of its VCI, once it has announced one
  bool uses_dedicated_address = false;            // `path` does
  bool knows_dedicated_address = false;           // that of this VCI

  // Sending.
  SendBuffer* open_buffer = nullptr;  // pending, and can take more packets
  std::uint32_t send_buffer_count = 0;
  std::uint32_t next_send_sequence = 0;
  SendBurst burst;

  // Receiving.
  std::uint32_t next_receive_sequence = 0;
  std::map<std::uint32_t, std::vector<std::byte>> reordered_datagrams;  // by sequence number

  // Connection state.
  bool is_active = false;        // there was traffic since either side's last disconnect request
  bool is_disconnected = false;  // it has sent a disconnect request, and may terminate at any time
  bool is_terminated = false;    // requests to it are dropped
  bool is_failed = false;        // terminated unexpectedly: its datagrams are dropped too
  // It is disconnected, and its provider does not respond: it has terminated, or is between two
  // sessions. Requests to it stay queued, but this process does not wait for them before it exits.
  bool is_dormant = false;
  std::optional<os::Nanoseconds> silent_since;  // on the failure detector's clock
  bool is_silence_reported = false;
  bool has_received = false;                   // since the failure detector last cleared this
  std::uint32_t pending_disconnect_count = 0;  // disconnect requests that it has not acknowledged

  std::list<PeerPath> stripe_paths;  // to its other rails
};

}  // namespace dunlin::fabric
