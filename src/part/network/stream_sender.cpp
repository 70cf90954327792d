#include "part/network/stream_sender.hpp"

#include <array>
#include <mutex>

#include "base/counters.hpp"
#include "part/network/stream_table.hpp"
#include "transport/network.hpp"

namespace dunlin::part {
namespace {

Counter packet_counter("partitioned_packets",
                       "Packets that carried ranges of partitioned messages.");

Counter message_counter("partitioned_messages",
                        "Zero-copy messages that carried ranges of partitioned messages.");

Counter write_counter("partitioned_writes",
                      "RMA writes that carried ranges of partitioned messages.");

}  // namespace

struct StreamSender::PendingWrite : transport::Completion {
  PendingWrite(StreamSender& from, const Packet& fin_packet) : sender(from), fin(fin_packet) {
    on_complete = [](Completion& self) {
      const std::unique_ptr<PendingWrite> write(static_cast<PendingWrite*>(&self));
      send_packet(write->sender.vci_, write->sender.destination_, write->fin);
      --write->sender.pending_write_count_;
      write->sender.acknowledge_abort_if_idle();
    };
  }

  StreamSender& sender;
  Packet fin;
};

StreamSender::StreamSender(Vci& vci, Proc to, const InitMessage& init_message,
                           const ConstBuffer& data, Range fragments)
    : vci_(vci), destination_(to), init_message_(init_message), data_(data), scanner_(fragments) {
  const std::scoped_lock lock(vci_);
  if (init_message.control_block == SharedOffset::none)
    vci_.get_network_endpoint();  // opens the endpoint for the CTS
  vci_.get_handler<StreamTable>().senders[{destination_, init_message_.id}] = this;
}

StreamSender::~StreamSender() {
  const std::scoped_lock lock(vci_);
  vci_.get_handler<StreamTable>().senders.erase({destination_, init_message_.id});
}

bool StreamSender::try_abort() {
  const std::scoped_lock lock(vci_);
  if (!std::exchange(has_cancelled_messages_, true)) {
    for (Request* message : pending_messages_) vci_.cancel(*message);
  }
  is_aborted_ = true;
  has_sent(round_);
  return pending_messages_.empty() && pending_write_count_ == 0;
}

void StreamSender::acknowledge_abort_if_idle() {
  if (pending_write_count_ > 0 || !std::exchange(must_acknowledge_abort_, false)) return;
  send_packet(vci_, destination_, {.kind = Packet::Kind::abort_ack, .id = init_message_.id});
}

void StreamSender::handle_packet(const Packet& packet) {
  if (packet.kind == Packet::Kind::abort) {
    is_aborted_ = must_acknowledge_abort_ = true;
    return acknowledge_abort_if_idle();
  }
  if (packet.kind == Packet::Kind::size_mismatch) {
    size_error_ = make_size_mismatch_error(init_message_.get_message_bytes(), packet.bytes.end);
    is_dropped_ = !init_message_.can_fit(packet.bytes.end);
    has_size_error_.store(true, std::memory_order_release);
    return;
  }
  uses_messages_.store(packet.placement == Packet::Placement::message && data_.is_contiguous(),
                       std::memory_order_relaxed);
  if (packet.placement == Packet::Placement::rdma_write && data_.is_contiguous()) {
    remote_buffer_ = {destination_, packet.key, packet.address};
  }
  cts_round_.store(packet.round, std::memory_order_relaxed);
}

bool StreamSender::can_send(Round round) const {
  const Round cts_round = cts_round_.load(std::memory_order_relaxed);
  return cts_round != 0 &&
         round <= cts_round + get_max_rounds_ahead(init_message_.layout.get_total_bytes());
}

void StreamSender::start_round(Round round, const ReadyFlag* ready_flags) {
  if (round_ != round) scanner_.start_round(round, ready_flags);
  round_ = round;
}

bool StreamSender::push_ready(Round round, const ReadyFlag* ready_flags, Range candidates) {
  const std::scoped_lock lock(vci_);
  if (!can_send(round) || is_aborted_) return false;
  start_round(round, ready_flags);
  bool made_progress = false;
  while (!vci_.is_congested(destination_) &&
         !(remote_buffer_ && vci_.get_network_endpoint().get_rdma().is_congested())) {
    if (unsent_bytes_.empty()) {
      const Range range = scanner_.take_ready(candidates);
      if (range.empty()) break;
      candidates.begin = range.end;
      unsent_bytes_ = init_message_.layout.get_byte_range(range);
    }
    if (uses_messages() && unsent_bytes_.size() >= tuning::min_message_bytes) {
      send_as_message();
    } else {
      send_next_fragment();
    }
    made_progress = true;
  }
  return made_progress;
}

bool StreamSender::push_all(Round round, const ReadyFlag* ready_flags, bool force_scan) {
  const std::scoped_lock lock(vci_);
  if (!can_send(round)) return false;
  start_round(round, ready_flags);
  return push_ready(round, ready_flags,
                    force_scan || scanner_.is_scan_due() ? scanner_.get_outstanding() : Range{});
}

bool StreamSender::has_sent(Round round) {
  const std::scoped_lock lock(vci_);
  for (; !pending_messages_.empty() && pending_messages_.front()->is_complete();
       pending_messages_.pop_front()) {
    pending_messages_.front()->release();
  }
  return round_ == round && scanner_.is_finished() && unsent_bytes_.empty() &&
         pending_messages_.empty() && pending_write_count_ == 0;
}

bool StreamSender::should_use_rdma(Bytes size) {
  // The receive buffer must not be written before the receiver has started the round.
  return remote_buffer_ && round_ <= cts_round_.load(std::memory_order_relaxed) &&
         size >= get_min_write_bytes(vci_.get_network_endpoint().get_rdma());
}

void StreamSender::send_as_message() {
  const Bytes size = std::min(unsent_bytes_.size(), tuning::max_message_bytes);
  const Range bytes{unsent_bytes_.begin, unsent_bytes_.begin + size};
  unsent_bytes_.begin = bytes.end;
  message_counter.add();
  send_packet(vci_, destination_,
              {.kind = Packet::Kind::message_follows,
               .id = init_message_.id,
               .round = round_,
               .bytes = bytes},
              {}, Delivery::deferrable);  // it shares the message's first datagram
  pending_messages_.push_back(
      &vci_.send({partition_data_context, destination_, get_data_tag(init_message_.id), 0},
                 make_byte_buffer(data_.data() + bytes.begin, size)));
}

// Without a pipeline, each packet may cost a system call.
Bytes StreamSender::get_max_payload_bytes() const {
  const transport::ChannelCapabilities& channel = vci_.get_capabilities(destination_);
  return channel.has_eager_pipeline || !data_.is_contiguous()
             ? tuning::max_payload_bytes
             : channel.max_packet_bytes - sizeof(Packet);
}

void StreamSender::send_next_fragment() {
  const bool uses_rdma = should_use_rdma(unsent_bytes_.size());
  const Bytes offset = unsent_bytes_.begin;
  const Bytes size =
      std::min(unsent_bytes_.size(), uses_rdma ? tuning::max_write_bytes : get_max_payload_bytes());
  unsent_bytes_.begin += size;
  const Packet packet{.kind = uses_rdma ? Packet::Kind::write_fin : Packet::Kind::data,
                      .id = init_message_.id,
                      .round = round_,
                      .bytes = {offset, offset + size}};
  (uses_rdma ? write_counter : packet_counter).add();
  if (uses_rdma) {
    ++pending_write_count_;
    vci_.get_network_endpoint().get_rdma().start_write(
        {destination_, remote_buffer_->key, remote_buffer_->address + offset},
        {data_.data() + offset, size}, *new PendingWrite(*this, packet));
  } else if (data_.is_contiguous()) {
    send_packet(vci_, destination_, packet, {data_.data() + offset, size});
  } else {
    std::array<std::byte, tuning::max_payload_bytes> packed;
    pack(data_, offset, {packed.data(), size});
    send_packet(vci_, destination_, packet, {packed.data(), size});
  }
}

}  // namespace dunlin::part
