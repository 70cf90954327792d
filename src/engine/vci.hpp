// A VCI (virtual communication interface) is matching state, transport endpoints and one lock.
// Threads on different VCIs share nothing. No call blocks, and each takes the lock itself unless it
// says otherwise.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "base/failure_epoch.hpp"
#include "engine/connection_table.hpp"
#include "engine/envelope.hpp"
#include "engine/matching/matcher.hpp"
#include "engine/progress/progress_hook.hpp"
#include "engine/protocol/active_messages.hpp"
#include "engine/protocol/cancel.hpp"
#include "engine/protocol/eager.hpp"
#include "engine/protocol/flow_control.hpp"
#include "engine/protocol/rendezvous.hpp"
#include "engine/protocol/self.hpp"
#include "engine/request/request.hpp"
#include "engine/request/watch_list.hpp"
#include "os/biased_lock.hpp"
#include "os/clock.hpp"

namespace dunlin {

class Runtime;

struct PacketCounts {
  std::uint32_t sent = 0;
  std::uint32_t received = 0;

  void operator+=(PacketCounts other) {
    sent += other.sent;
    received += other.received;
  }
  bool operator==(const PacketCounts&) const = default;
};

// Whether a probe may spin for a message.
enum class SpinMode : std::uint8_t { never, briefly };

class alignas(false_sharing_size) Vci final : transport::PacketSink {
 public:
  Vci(Runtime& runtime, int index);
  ~Vci();

  Runtime& get_runtime() const { return runtime_; }
  int get_index() const { return index_; }

  // Recursive, and nearly free for the bias owner. Layers above may keep state under it.
  void lock() { lock_.lock(); }
  bool try_lock() { return lock_.try_lock(); }
  void unlock() { lock_.unlock(); }

  // Sends (protocol/send.cpp). A request retains its buffer's datatype.

  // Sends an eager message with no request, or returns false.
  bool try_send(const Envelope& envelope, const ConstBuffer& data);
  // Returns `Request::get_completed()` if `try_send` succeeds.
  Request& send(const Envelope& envelope, const ConstBuffer& data, ErrorHandlerOwner owner = {},
                SendMode mode = SendMode::standard);
  // Always returns a new request, by which even a completed send can be cancelled.
  Request& send_cancellable(const Envelope& envelope, const ConstBuffer& data,
                            ErrorHandlerOwner owner = {});
  // Uses an active request of the caller's.
  void start_send(Request& request, const Envelope& envelope, const ConstBuffer& data,
                  SendMode mode);

  // Receives and probes (matching/).

  Request& receive(MatchKey key, const Buffer& buffer, ErrorHandlerOwner owner = {}) {
    return post_receive(key.context, key.peer, key.tag, buffer, owner);
  }
  // Uses an active request of the caller's.
  void start_receive(Request& request, MatchKey key, const Buffer& buffer);
  // Receives a one-packet message with no request, if it is next in its ring after a brief spin.
  bool try_receive(MatchKey key, const Buffer& buffer, Status& status);

  std::optional<Status> probe(const MatchKey& key, SpinMode spin_mode = SpinMode::never);
  // Removes the message from matching, as a request of kind `message` whose status describes it.
  Request* match_probe(const MatchKey& key, ErrorHandlerOwner owner);
  // Turns such a request into the receive of its message.
  void receive_matched(Request& message, const Buffer& buffer);

  // Calls `visitor(key, status)` for each unexpected message, in arrival order within a context.
  void for_each_unexpected(auto visitor) {
    const std::scoped_lock lock(*this);
    matcher_.get_unexpected_queue().for_each([&](const UnexpectedMessage& message) {
      visitor(message.get_match_key(), message.get_status());
    });
  }
  // Drops the unexpected messages of an owner's contexts. Returns how many the application sent.
  std::size_t drop_unexpected(Context base_context);

  // The request completes as cancelled, or else as it would have. A completed send that has not
  // been received becomes active again until its receiver has responded.
  void cancel(Request& request);

  // Active messages (protocol/active_messages.hpp).

  static constexpr Bytes max_active_message_bytes = 16_KiB + 128;
  // Installs the handler on first use. The caller holds the lock.
  template <class Handler>
  Handler& get_handler() {
    return active_messages_.get_handler<Handler>();
  }
  // Copies the message, to the connection's backlog if the transport is full.
  void send_active_message(Proc destination, ActiveMessageId id, std::span<const std::byte> header,
                           std::span<const std::byte> payload = {},
                           Delivery delivery = Delivery::immediate);
  // Whether packets to `destination` are in the backlog.
  bool is_congested(Proc destination) {
    const std::scoped_lock lock(*this);
    return !connections_.get_connection(destination).backlog.packets.empty();
  }
  // For a caller that expects a reply at once: spins briefly for packets in the ring of `source`,
  // and handles them.
  void poll_for_reply(Proc source);

  // Connections.

  // Both open what they need on first use. The caller holds the lock.
  const transport::ChannelCapabilities& get_capabilities(Proc peer) {
    return connections_.get_connection(peer).get_capabilities();
  }
  transport::NetworkEndpoint& get_network_endpoint() { return connections_.get_network_endpoint(); }

  // For the large messages of an owner's contexts. The default policy erases the entry.
  void set_nic_policy(Context base_context, const transport::NicPolicy& policy);
  // Makes `peer` poll soon, even if its application is computing.
  void request_remote_progress(Proc peer);

  // Reports to the FailureState, whose default policy aborts the job. Otherwise each present and
  // future request that depends on `peer` completes with `error`. Eager messages that have arrived
  // can still be received, and receives from any source stay posted.
  void handle_peer_failure(Proc peer, const Error& error) override;
  // Applies what is new in the FailureState, as the next poll would. Operations in a revoked
  // context fail, unless they have matched.
  [[gnu::cold]] void apply_failures();
  // Makes the next poll do so, even if nothing is new. The caller holds the lock.
  void schedule_failure_check() { applied_epoch_ = 0; }
  // Whether `peer` has left MPI. The caller holds the lock.
  bool is_peer_finalized(Proc peer) {
    return connections_.get_connection(peer).channel.is_peer_finalized();
  }
  // For a local peer that has terminated. Returns false while anything still refers to it.
  bool try_close_connection(Proc peer);
  // Whether everything sent has left this process, and no device operation is in flight.
  bool is_drained();
  // The same, and whether all network peers have acknowledged the disconnect requests that it
  // sends.
  bool disconnect_peers();

  // For operations of higher layers. The caller holds the lock, and so does a callback.
  device::Queue& get_device_queue(device::Context& context) { return stager_.get_queue(context); }

  // For deadlock detection (vci_activity.cpp).

  // Of the network, without wakeups and diagnostics.
  PacketCounts count_network_packets();
  // Changes with each message.
  std::uint64_t count_messages();
  // Until `deadline`, or the next counted packet, network events are not reported as progress.
  void ignore_uncounted_packets(os::Nanoseconds deadline);

  // Progress.

  void add_progress_hook(ProgressHook& hook);

  // Returns whether it made progress. Does nothing while another thread holds the lock.
  bool progress();
  std::uint32_t get_poll_count() const { return poll_count_.load(std::memory_order_relaxed); }
  // The same for a thread that is not using this VCI. It polls only if no other thread has
  // recently.
  bool try_progress();
  // The same for the thread of AsyncProgress, whose polls do not count as the program's.
  bool progress_asynchronously();
  WatchList& get_watch_list() { return watch_list_; }
  // Whether it has a backlog, or a sender waits for its credits.
  bool has_unfinished_work();
  // Whether it needs no poll until a local peer or `relay` signals an event.
  bool try_prepare_sleep(os::DescriptorRelay& relay);

 private:
  struct PeekedPacket {
    Connection* connection = nullptr;
    shm::PacketHeader* header = nullptr;
  };

  // protocol/send.cpp
  bool try_send_locked(const Envelope& envelope, const ConstBuffer& data);
  bool try_send_medium(Connection& connection, const Envelope& envelope, const ConstBuffer& data);
  void start_send_locked(Request& send, const Envelope& envelope, const ConstBuffer& data,
                         SendMode mode);
  SendParameters make_send_parameters(Connection& connection, Context context,
                                      const ConstBuffer& data, bool is_synchronous);
  void poll_for_zcopy_credits(Connection& connection, const Request& send);
  bool try_start_protocol(Connection& connection, Request& send);
  bool try_run_protocol(Connection& connection, Request& send, SendProtocol protocol,
                        bool is_synchronous);
  bool start_queued_sends(Connection& connection, IntrusiveList<Request>& sends);
  bool flush_backlog();

  // matching/receive.cpp
  // Takes no MatchKey: to pack one in registers, a caller may load a spilled tag at twice its
  // width, which stalls.
  Request& post_receive(Context context, Proc source, Tag tag, const Buffer& buffer,
                        ErrorHandlerOwner owner);
  void start_receive_locked(Request& receive, MatchKey key, const Buffer& buffer);
  void open_network_endpoint_if_used();
  UnexpectedMessage* probe_unexpected(MatchKey key);
  void deliver_unexpected(UnexpectedMessage& message, Request& receive);

  // matching/receive_inline.cpp
  PeekedPacket peek_ring(Proc source, SpinMode spin_mode);
  PeekedPacket peek_any_ring(Bytes max_spin_count);

  // protocol/dispatch.cpp
  bool poll_protocols();
  void drain_ring(Connection& connection);
  void handle_packet(Connection& connection, const transport::IncomingPacket& incoming);
  void handle_packet(Proc source, std::uint8_t kind, transport::ByteSpan packet) override;
  std::byte* get_remainder_buffer(Proc source, Bytes size) override;
  void handle_remainder(Proc source, transport::ByteSpan remainder) override;

  // vci_failures.cpp
  bool is_revoked(Context context) const {
    return has_revocations() && search_revocations(context);
  }
  bool has_revocations() const { return __builtin_expect(has_revocations_, 0); }
  [[gnu::cold, gnu::noinline]] bool search_revocations(Context context) const;
  [[gnu::cold]] bool try_fail_revoked(Request& request) const;
  void fail_connection(Connection& connection, const Error& error);
  void fail_revoked_requests();

  // vci_activity.cpp
  [[gnu::cold]] bool is_event_ignored();

  // vci.cpp
  void request_endpoint(int vci_index) override;
  bool run_progress();
  bool run_hooks(std::unique_lock<os::BiasedLock>& lock);

  os::BiasedLock lock_;
  const int index_;
  const Proc self_;
  const bool is_oversubscribed_;
  bool has_revocations_ = false;
  Runtime& runtime_;
  os::EventCount& wakeup_event_;

  IntrusiveList<ProgressHook> hooks_;
  std::int64_t partial_scan_count_ = 0;  // of `hooks_`, since the last full scan or finished hook
  std::int64_t partial_scan_limit_ = 0;
  std::atomic<std::uint32_t> poll_count_ = 0;  // racing threads may lose a count
  std::atomic<bool> was_polled_ = false;       // set by its own threads, cleared by others
  std::uint32_t peek_count_ = 0;
  std::uint32_t applied_epoch_ = 0;                    // see `failure_epoch`
  packet::SequenceNumber peeked_sequence_number_ = 0;  // by the last `peek_any_ring`

  ConnectionTable connections_;
  FlowControl flow_control_;
  Matcher matcher_;
  DeviceStager stager_;
  EagerProtocol eager_;
  RendezvousProtocol rendezvous_;
  SelfProtocol self_protocol_;
  CancelProtocol cancel_;
  ActiveMessageDispatcher active_messages_;
  WatchList watch_list_{index_};
  os::Nanoseconds ignore_deadline_ = 0;
  PacketCounts ignore_start_counts_;
  std::size_t applied_failure_count_ = 0;
  std::set<Context> revoked_contexts_;

  alignas(false_sharing_size) std::atomic<std::int64_t> next_foreign_poll_time_ = 0;
};

}  // namespace dunlin
