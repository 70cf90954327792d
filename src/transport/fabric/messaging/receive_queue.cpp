#include "transport/fabric/messaging/receive_queue.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>

#include "base/counters.hpp"

namespace dunlin::fabric {
namespace {

Counter invalid_datagram_count("network_strays",
                               "Datagrams dropped for a wrong job key or a malformed layout");
Counter reordered_datagram_count("network_reordered", "Datagrams that arrived out of order");

}  // namespace

ssize_t ReceiveQueue::ZcopyReceive::try_post() {
  if (!destination && !source.is_failed) {
    destination = receive_queue.sink_->get_remainder_buffer(source.proc, size);
  }
  if (!destination) destination = bounce_buffer.reserve(size);
  const std::uint64_t tag =
      make_remainder_tag({receive_queue.rail_set_.get_context().endpoint_address.job,
                          source.endpoint_address.job, source.endpoint_address.rank,
                          static_cast<std::uint32_t>(vci_index), source.next_receive_sequence});
  const std::scoped_lock lock(rail.get_lock());
  return fi_trecv(rail.get_endpoint(), destination, size, nullptr, FI_ADDR_UNSPEC, tag, 0,
                  get_context());
}

void ReceiveQueue::ZcopyReceive::handle_completion(Bytes completed_bytes) {
  received_bytes = completed_bytes;
  --receive_queue.rail_set_.get_use_count(rail);
  receive_queue.rail_set_.completed_receives.push_back(*this);
}

void ReceiveQueue::expect_remainder(Peer& source, Rail& rail, Bytes size) {
  const Bytes chunk_bytes = std::min(size, stream_chunk_bytes);
  unposted_.push_back(*new ZcopyReceive(*this, source, rail, chunk_bytes, size - chunk_bytes));
  ++rail_set_.get_use_count(rail);
}

void ReceiveQueue::begin_poll(transport::PacketSink& sink) {
  sink_ = &sink;
  if (!unposted_.empty()) post_receive_requests(unposted_);
}

void ReceiveQueue::deliver_datagram(DatagramPtr buffer, DatagramHandler& handler) {
  const std::span<const std::byte> datagram = buffer->get_datagram();
  if (!accept_datagram(datagram, handler)) {
    from_unknown_senders_.emplace_back(datagram.begin(), datagram.end());
  }
}

void ReceiveQueue::deliver_remainder(std::unique_ptr<ZcopyReceive> receive,
                                     DatagramHandler& handler) {
  Peer& source = receive->source;
  if (source.is_failed) return;
  if (receive->received_bytes != receive->size) {
    return rail_set_.handle_lost_peer(source, "a message from it was truncated");
  }
  ++source.next_receive_sequence;
  sink_->handle_remainder(source.proc, {receive->destination, receive->size});
  receive->remaining_bytes > 0 ? expect_remainder(source, receive->rail, receive->remaining_bytes)
                               : deliver_reordered(source, handler);
}

bool ReceiveQueue::deliver_completed(DatagramHandler& handler) {
  const bool made_progress =
      std::erase_if(from_unknown_senders_,
                    [&](const auto& datagram) { return accept_datagram(datagram, handler); }) > 0 ||
      !rail_set_.completed_receives.empty();
  while (WorkRequest* request = rail_set_.completed_receives.pop_front()) {
    if (request->kind == WorkRequest::Kind::datagram) {
      deliver_datagram(DatagramPtr(static_cast<DatagramBuffer*>(request)), handler);
    } else {
      deliver_remainder(std::unique_ptr<ZcopyReceive>(static_cast<ZcopyReceive*>(request)),
                        handler);
    }
  }
  return made_progress;
}

// Returns false if its sender is not known yet.
bool ReceiveQueue::accept_datagram(std::span<const std::byte> datagram, DatagramHandler& handler) {
  const FabricContext& context = rail_set_.get_context();
  const std::optional<DatagramHeader> header =
      validate_datagram(datagram, context.endpoint_address.job);
  if (!header) {
    invalid_datagram_count.add();
    return true;
  }
  const std::optional<Proc> source =
      context.address_table.find_proc(header->source_job, header->source_rank);
  if (!source) return header->source_job == context.endpoint_address.job;

  Peer& peer = rail_set_.get_peer(*source);
  if (peer.is_failed) return true;
  peer.has_received = true;
  peer.is_dormant = false;
  if (header->sequence != peer.next_receive_sequence) [[unlikely]] {
    // An earlier sequence number is that of a retransmitted connection probe.
    if (static_cast<std::int32_t>(header->sequence - peer.next_receive_sequence) < 0) return true;
    reordered_datagram_count.add();
    peer.reordered_datagrams.try_emplace(header->sequence, datagram.begin(), datagram.end());
    return true;
  }
  ++peer.next_receive_sequence;
  handler.handle_datagram(peer, datagram);
  deliver_reordered(peer, handler);
  return true;
}

void ReceiveQueue::deliver_reordered(Peer& peer, DatagramHandler& handler) {
  while (!peer.reordered_datagrams.empty()) {
    const auto next = peer.reordered_datagrams.extract(peer.next_receive_sequence);
    if (!next) break;
    ++peer.next_receive_sequence;
    handler.handle_datagram(peer, next.mapped());
  }
}

}  // namespace dunlin::fabric
