#pragma once

#include <array>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "base/intrusive_list.hpp"
#include "engine/protocol/packets.hpp"
#include "engine/protocol/rendezvous_budget.hpp"
#include "engine/protocol/rendezvous_state.hpp"
#include "engine/request/request.hpp"
#include "transport/channel.hpp"

namespace dunlin {

// What a VCI knows of one peer. It is created when the two first communicate. Each nested struct is
// the share of one part of the Vci.
struct Connection : ListNode<Connection> {
  // A number of bytes for each credit pool.
  class CreditCounts {
   public:
    explicit CreditCounts(std::int64_t bytes = 0) : bytes_{bytes, bytes} {}

    std::int64_t& operator[](packet::CreditPool pool) { return bytes_[std::to_underlying(pool)]; }
    std::int64_t operator[](packet::CreditPool pool) const {
      return bytes_[std::to_underlying(pool)];
    }

   private:
    std::array<std::int64_t, 2> bytes_;
  };

  // FlowControl's.
  struct Credits {
    CreditCounts available;
    CreditCounts to_return;        // negative after an overdraft
    bool has_requested = false;    // this end has sent a `credit_request`
    bool is_peer_blocked = false;  // the peer has
  };

  // Matcher's.
  struct Matching {
    packet::SequenceNumber received_count = 0;
    int posted_count = 0;  // receives that name this peer
    int unexpected_count = 0;
  };

  // EagerProtocol's: the message that is arriving in fragments. They go to its receive, or to its
  // unexpected message, or nowhere if that was dropped.
  struct Reassembly {
    Request* receive = nullptr;
    UnexpectedMessage* unexpected_message = nullptr;
    Bytes received_bytes = 0;
    Bytes total_bytes = 0;
  };

  // RendezvousProtocol's.
  struct Rendezvous {
    IntrusiveList<RendezvousState> streams;  // sends with fragments left to transmit
    RendezvousBudget budget;
    std::unique_ptr<CopyMethodTuner> tuner;
    std::span<std::byte> rts_payload_buffer;  // of the next `rts_payload`; empty drops it
    bool peer_accepts_rts_payload = false;    // the last RTS found its receive posted
  };

  // ConnectionTable's: what waits for transport capacity or for credits.
  struct Backlog {
    struct Packet {
      std::uint8_t kind;
      std::vector<std::byte> bytes;
    };

    // Messages of one credit pool must not overtake each other.
    IntrusiveList<Request>& get_sends(Context context) {
      return is_internal(context) ? internal_sends : application_sends;
    }

    std::list<Packet> packets;  // an empty deque would allocate more than the whole Connection
    IntrusiveList<Request> internal_sends;
    IntrusiveList<Request> application_sends;
  };

  template <class... ChannelArguments>
  Connection(Proc peer, std::int64_t initial_credits, ChannelArguments&&... arguments)
      : channel(std::forward<ChannelArguments>(arguments)...),
        peer(peer),
        credits{CreditCounts(initial_credits), CreditCounts()} {}

  const transport::ChannelCapabilities& get_capabilities() const {
    return channel.get_capabilities();
  }
  bool has_pending_sends() const {
    return !backlog.internal_sends.empty() || !backlog.application_sends.empty() ||
           !rendezvous.streams.empty();
  }
  // Whether a new message of `context` would overtake nothing.
  bool can_start_send(Context context) {
    return !is_backlogged || (backlog.packets.empty() && backlog.get_sends(context).empty());
  }

  // Without credits, a send leaves the fast path and finds the failure.
  void set_failure(const Error& error) {
    failure = std::make_unique<Error>(error);
    credits.available = CreditCounts(INT64_MIN / 2);
  }

  // Makes the peer poll soon, even if its application is computing.
  void request_remote_progress() {
    if (channel.try_wake_progress_thread()) return;
    if (get_capabilities().needs_remote_progress && backlog.packets.empty() && !failure) {
      channel.try_send_packet(packet::wakeup, {});
    }
  }

  transport::Channel channel;
  const Proc peer;
  bool is_backlogged = false;      // it is in the ConnectionTable's list
  bool is_peer_finalized = false;  // CancelProtocol's, updated only while it cancels a send
  packet::SequenceNumber sent_count = 0;
  Credits credits;
  Matching matching;
  Reassembly reassembly;
  std::unique_ptr<Error> failure;  // set once the peer has failed
  int reference_count = 0;         // of the UnexpectedMessages and RendezvousStates that point here
  // Sends that wait for an acknowledgment or a CTS, and both ends of rendezvous transfers.
  IntrusiveList<Request> active_requests;
  Rendezvous rendezvous;
  Backlog backlog;
};

// The request that a packet from `connection` names. Fails unless it waits for such a packet.
Request& get_active_request(const Connection& connection, std::uint64_t id, Request::Kind kind);

// Completes `request` with the `failure` of `connection`.
[[gnu::cold]] void fail_request(const Connection& connection, Request& request);

}  // namespace dunlin
