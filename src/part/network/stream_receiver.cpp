#include "part/network/stream_receiver.hpp"

#include <mutex>

#include "part/network/stream_table.hpp"
#include "transport/network.hpp"

namespace dunlin::part {

StreamReceiver::StreamReceiver(Vci& vci, Proc from, const InitMessage& init_message,
                               ArrivalCounters& arrivals)
    : vci_(vci), source_(from), id_(init_message.id), arrivals_(arrivals) {
  const std::scoped_lock lock(vci_);
  if (init_message.control_block == SharedOffset::none && arrivals.get_buffer().is_contiguous()) {
    transport::RdmaEndpoint& rdma = vci_.get_network_endpoint().get_rdma();
    // Writes need a CTS in every round, which costs a small message more than a software provider
    // saves.
    const Bytes min_bytes = rdma.get_capabilities().prefers_packets ? tuning::max_bytes_ahead + 1
                                                                    : get_min_write_bytes(rdma);
    const bool is_large = arrivals.get_total_bytes() >= min_bytes;
    if (is_large && vci_.get_capabilities(source_).max_zcopy_bytes > 0) {
      placement_ = Packet::Placement::message;
    } else if (is_large && rdma.get_capabilities().has_rma) {
      registration_ =
          rdma.register_memory(arrivals.get_buffer().data(), arrivals.get_total_bytes());
      if (registration_) placement_ = Packet::Placement::rdma_write;
    }
  }
  vci_.get_handler<StreamTable>().receivers[{source_, id_}] = this;
}

StreamReceiver::~StreamReceiver() {
  const std::scoped_lock lock(vci_);
  vci_.get_handler<StreamTable>().receivers.erase({source_, id_});
  registration_.reset();
}

void StreamReceiver::start_round(Round round) {
  const std::scoped_lock lock(vci_);
  round_ = round;
  // While the sender may still run ahead, a CTS would only cost both sides a packet.
  if (cts_round_ == 0 || registration_ ||
      round - cts_round_ >= get_max_rounds_ahead(arrivals_.get_total_bytes())) {
    cts_round_ = round;
    Packet cts{.kind = Packet::Kind::cts, .placement = placement_, .id = id_, .round = round};
    if (registration_) {
      cts.key = registration_->get_key();
      cts.address = reinterpret_cast<std::uint64_t>(arrivals_.get_buffer().data());
    }
    send_packet(vci_, source_, cts);
  }
  for (; !early_packets_.empty() && early_packets_.front().packet.round == round;
       early_packets_.pop_front()) {
    handle_packet(early_packets_.front().packet, early_packets_.front().payload);
  }
}

void StreamReceiver::handle_packet(const Packet& packet, std::span<const std::byte> payload) {
  is_abort_acknowledged_ |= packet.kind == Packet::Kind::abort_ack;
  const Range bytes = packet.bytes;
  if (is_aborted_ || bytes.begin >= bytes.end || bytes.end > arrivals_.get_total_bytes()) return;
  if (packet.round > round_) {
    early_packets_.push_back({packet, {payload.begin(), payload.end()}});
  } else if (packet.kind == Packet::Kind::write_fin) {
    arrivals_.add_range(bytes);
  } else if (packet.kind == Packet::Kind::message_follows) {
    if (placement_ != Packet::Placement::message) return;
    const Buffer range =
        make_byte_buffer(arrivals_.get_buffer().data() + bytes.begin, bytes.size());
    pending_messages_.push_back(
        {&vci_.receive({partition_data_context, source_, get_data_tag(id_)}, range), bytes});
  } else if (payload.size() == bytes.size()) {
    arrivals_.unpack_range(bytes.begin, payload);
  }
}

bool StreamReceiver::try_abort(bool has_sender_failed) {
  const std::scoped_lock lock(vci_);
  if (!std::exchange(is_aborted_, true)) {
    for (const PendingMessage& message : pending_messages_) vci_.cancel(*message.receive);
    if (registration_) send_packet(vci_, source_, {.kind = Packet::Kind::abort, .id = id_});
  }
  std::optional<Error> ignored;
  finish_messages(ignored);
  return pending_messages_.empty() &&
         (!registration_ || is_abort_acknowledged_ || has_sender_failed);
}

bool StreamReceiver::finish_messages(std::optional<Error>& failure) {
  if (placement_ != Packet::Placement::message) return false;
  const std::scoped_lock lock(vci_);
  return std::erase_if(pending_messages_, [&](const PendingMessage& message) {
           if (!message.receive->is_complete()) return false;
           if (message.receive->error) failure = *message.receive->error;
           const bool is_interrupted =
               is_aborted_ || (failure && is_fault_class(failure->error_class));
           if (!is_interrupted) arrivals_.add_range(message.bytes);
           message.receive->release();
           return true;
         }) > 0;
}

}  // namespace dunlin::part
