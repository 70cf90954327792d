// The rendezvous protocol: a message moves once it has matched its receive. The sender sends an
// RTS, the receiver replies with a CTS, and the data moves by one of three copy methods:
//
//   pipelined     the sender packs fragments into packets while the receiver unpacks earlier ones.
//                 It works for any datatype and any channel (rendezvous.cpp).
//   single copy   both ends copy chunks between the two buffers (rendezvous_single_copy.cpp),
//                 or one end copies between two device buffers (rendezvous_device.cpp).
//   RDMA          one end reads or writes the other's registered buffer (rendezvous_rdma.cpp).
#pragma once

#include <flat_map>
#include <vector>

#include "engine/matching/matcher.hpp"
#include "engine/progress/progress_hook.hpp"
#include "engine/protocol/device_staging.hpp"
#include "engine/protocol/flow_control.hpp"
#include "engine/protocol/select.hpp"

namespace dunlin {

class CancelProtocol;
class Runtime;

class RendezvousProtocol {
 public:
  using ByteSpan = transport::ByteSpan;

  RendezvousProtocol(Runtime& runtime, ConnectionTable& connections, FlowControl& flow_control,
                     Matcher& matcher, CancelProtocol& cancel, DeviceStager& stager);

  // The sender's side.

  // Fills in the parameters that can make a message of eager size use a single copy.
  void query_single_copy_state(Connection& connection, const ConstBuffer& data,
                               SendParameters& parameters) const;
  // Returns false if the transport is full.
  bool try_send_rts(Connection& connection, packet::MatchHeader header, Request& send,
                    bool is_buffered);
  void handle_cts(Connection& connection, ByteSpan packet);
  // Sends fragments of the pipelined transfers. Returns whether it sent any.
  bool stream_fragments(Connection& connection);
  void finish_send(Request& send);

  // For the large messages of an owner's contexts. The default policy erases the entry.
  void set_nic_policy(Context base_context, const transport::NicPolicy& policy);

  // The receiver's side.

  void handle_rts(Connection& connection, ByteSpan packet);
  void handle_rts_buffered(Connection& connection, ByteSpan packet);
  static void handle_rts_payload(Connection& connection, ByteSpan payload);
  void handle_rendezvous_data(Connection& connection, const packet::RendezvousData& header,
                              ByteSpan fragment);
  void handle_write_fin(Connection& connection, ByteSpan packet);
  // Starts the transfer of an unexpected message to its bound `receive`.
  void deliver_unexpected(UnexpectedMessage& message, Request& receive);

  // Both sides.

  bool has_copy_work() const { return !pulls_.empty() || !pushes_.empty() || !fallbacks_.empty(); }
  // Copies this end's share of one single-copy transfer. Returns whether there was one.
  bool advance_single_copy();
  // Fails `request` for a failed peer. With an operation in flight, its completion does.
  void fail_transfer(Request& request);

 private:
  struct RdmaCompletion;

  // rendezvous.cpp
  void enqueue_rts(Connection& connection, ByteSpan packet);
  void accept_rts(Connection& connection, ByteSpan packet, Request& receive, bool was_posted);
  static packet::Cts make_cts(const RendezvousState& state);
  void request_pipelined_copy(RendezvousState& state);
  void start_pipelined_copy(RendezvousState& state);
  void finish_transfer(RendezvousState& state, ByteSpan fin_payload = {});
  void finish_receive(Request& receive);
  void destroy_state(Request& request);

  // rendezvous_single_copy.cpp
  // Returns the counter that `take_chunk_counter` assigns next.
  packet::ChunkCounterId prepare_chunk_counter();
  void take_chunk_counter(RendezvousState& state);
  static void open_chunk_counter(RendezvousState& state, packet::ChunkCounterId counter);
  bool try_send_single_copy_rts(RendezvousState& state, packet::Kind kind, const packet::Rts& rts);
  void accept_single_copy(RendezvousState& state, const packet::SingleCopySource& source);
  void handle_single_copy_cts(RendezvousState& state,
                              const packet::SingleCopyDestination& destination);
  void copy_chunks(RendezvousState& state, SharedChunkCounter::End end);
  void record_duration(const RendezvousState& state);

  // rendezvous_device.cpp
  bool try_send_device_rts(RendezvousState& state, const packet::Rts& rts);
  void accept_device_copy(RendezvousState& state, const packet::DeviceSource& source);
  void handle_device_cts(RendezvousState& state, const device::ExportedView& destination);
  void start_device_copy(RendezvousState& state);

  // rendezvous_rdma.cpp
  transport::NicPolicy get_nic_policy(const Request& request) const;
  bool try_send_rdma_rts(RendezvousState& state, const packet::Rts& rts);
  void accept_rdma(RendezvousState& state, packet::RdmaSource source, ByteSpan packed_rkey,
                   bool was_posted);
  void handle_rdma_cts(RendezvousState& state, packet::RdmaDestination destination,
                       ByteSpan packed_rkey);
  void start_rdma(RendezvousState& state, ByteSpan packed_rkey, Bytes offset);

  IntrusiveList<RendezvousState> pulls_;
  IntrusiveList<RendezvousState> pushes_;
  IntrusiveList<RendezvousState> fallbacks_;  // receives that wait for fragments, but could pull
  std::vector<SharedChunkCounter*> free_counters_;
  os::Nanoseconds last_transfer_end_time_ = 0;
  std::flat_map<Context, transport::NicPolicy> nic_policies_;  // by base context

  Runtime& runtime_;
  ConnectionTable& connections_;
  FlowControl& flow_control_;
  Matcher& matcher_;
  CancelProtocol& cancel_;
  DeviceStager& stager_;
  const bool is_oversubscribed_;
  const bool is_large_node_;  // see engine_tuning::max_small_node_rank_count
};

}  // namespace dunlin
