// One VCI's endpoint, on shared or dedicated rails. Its rendezvous functions are in
// rdma/rdma_rendezvous.cpp.
#pragma once

#include "transport/fabric/connection/failure_detector.hpp"
#include "transport/fabric/messaging/receive_queue.hpp"
#include "transport/fabric/messaging/send_coalescer.hpp"
#include "transport/fabric/messaging/send_queue.hpp"
#include "transport/fabric/rdma/rdma_engine.hpp"
#include "transport/fabric/rdma/tagged_receiver.hpp"
#include "transport/network_endpoint.hpp"

namespace dunlin::fabric {

class Endpoint final : public transport::NetworkEndpoint, ReceiveQueue::DatagramHandler {
 public:
  Endpoint(std::shared_ptr<SharedRails> shared_rails, int vci_index)
      : rail_set_(std::move(shared_rails), vci_index) {}

  // Joins a ring in which each process monitors the next, whether or not they ever communicate.
  void set_ring_neighbors(Proc previous, Proc next);

  Bytes get_max_packet_bytes() const override;
  bool prefers_eager() const override {
    return rail_set_.get_context().provider.is_single_stream &&
           rail_set_.get_context().assigned_nic_count == 1;
  }
  std::byte* reserve_packet(Proc destination, Bytes size) override;
  void commit_packet(Proc destination, std::uint8_t kind, Bytes size) override;
  void commit_deferrable_packet(Proc destination, std::uint8_t kind, Bytes size) override;
  void commit_zcopy_packet(Proc destination, std::uint8_t kind, Bytes size,
                           std::span<const std::byte> data,
                           transport::Completion& completion) override;
  Bytes get_zcopy_packet_bytes(Bytes size, Bytes data_bytes) const override;
  bool poll(transport::PacketSink& sink) override;
  bool try_arm_relay(os::DescriptorRelay& relay) override {
    return is_drained() && !receive_queue_.has_work() && rail_set_.try_arm_relay(relay);
  }
  bool is_drained() const override { return rail_set_.is_idle() && !has_unreported_events(); }
  bool disconnect_peers() override;
  bool disconnect_peer(Proc proc) override;
  bool has_terminated(Proc proc) override;
  void abandon_peer(Proc proc) override;
  void monitor_peer(Proc proc) override;

  transport::RdmaEndpoint& get_rdma() override { return rdma_; }
  std::unique_ptr<transport::Registration> register_send_buffer(
      std::span<const std::byte> data, const transport::NicPolicy& policy) override;
  std::unique_ptr<transport::Registration> register_receive_buffer(
      Proc source, std::span<std::byte> buffer, const transport::NicPolicy& policy) override;
  void rdma_read(Proc source, std::span<const std::byte> packed_rkey,
                 std::span<std::byte> destination_buffer,
                 transport::Completion& completion) override;
  std::span<const std::byte> rdma_write(Proc destination, std::span<const std::byte> packed_rkey,
                                        std::span<const std::byte> data,
                                        transport::Completion& completion) override;

 private:
  Bytes get_zcopy_head_bytes(Bytes size, Bytes data_bytes) const;
  void handle_datagram(Peer& source, std::span<const std::byte> datagram) override;
  void handle_control_packet(Peer& source, const PacketHeader& header,
                             std::span<const std::byte> body);
  void announce_dedicated_address(Peer& peer);
  Peer& append_packet(Proc destination, std::uint8_t kind, Bytes size);
  bool has_unreported_events() const {
    return rdma_.has_work() || tagged_receiver_.has_work() || send_queue_.has_work() ||
           rail_set_.has_unreported_events();
  }
  bool request_disconnect(Peer& peer);
  bool flush_coalesced_packets();
  bool can_register(bool is_send) const;
  std::vector<Stripe> parse_stripes(Peer& owner, std::span<const std::byte> packed_rkey);
  void start_striped_transfer(RdmaEngine::Opcode opcode, Peer& peer,
                              std::span<const Stripe> stripes, std::span<std::byte> buffer,
                              transport::Completion& completion);
  std::vector<Stripe> select_stripes(Peer& owner, std::span<const std::byte> packed_rkey);

  RailSet rail_set_;
  ReceiveQueue receive_queue_{rail_set_};
  SendQueue send_queue_{rail_set_};
  RdmaEngine rdma_{rail_set_};
  TaggedReceiver tagged_receiver_{rail_set_};
  FailureDetector failure_detector_{
      rail_set_, [this](Peer& peer) { send_queue_.send_control_packet(peer, ControlType::ping); }};
  SendCoalescer coalescer_;
  Bytes registration_count_ = 0;
  transport::PacketSink* sink_ = nullptr;  // during a poll
};

}  // namespace dunlin::fabric
