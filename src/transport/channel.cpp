#include "transport/channel.hpp"

#include <algorithm>

#include "memory/shared_copy.hpp"

#include "memory/local_copy.hpp"

namespace dunlin::transport {
namespace {

constexpr ChannelCapabilities shm_capabilities{
    .max_packet_bytes = shm::ReceiveFifoWriter::max_payload_bytes,
    .max_eager_bytes = max_eager_bytes,
    .has_eager_pipeline = true,
    .has_single_copy = true,
};

ChannelCapabilities query_capabilities(NetworkEndpoint& endpoint) {
  const Capabilities& provider = endpoint.get_rdma().get_capabilities();
  const Bytes max_packet_bytes = endpoint.get_max_packet_bytes();
  const bool prefers_eager = endpoint.prefers_eager();
  return {
      .max_packet_bytes = max_packet_bytes,
      .max_eager_bytes = prefers_eager
                             ? max_eager_bytes
                             : std::min(max_eager_bytes, max_packet_bytes - first_line_bytes),
      .max_zcopy_bytes = prefers_eager ? max_zcopy_bytes : 0,
      .has_rdma = provider.has_rma,
      .needs_remote_progress = provider.needs_remote_progress,
  };
}

}  // namespace

Channel::Channel(shm::ShmEndpoint& endpoint, shm::LocalPeer& local_peer, Proc peer, bool is_foreign)
    : shm_(endpoint, local_peer, peer, is_foreign), peer_(peer), capabilities_(shm_capabilities) {}

Channel::Channel(NetworkEndpoint& endpoint, Proc peer)
    : network_(&endpoint), peer_(peer), capabilities_(query_capabilities(endpoint)) {}

[[gnu::noinline]] std::byte* Channel::reserve_without_ring(Bytes size) {
  return network_ ? network_->reserve_packet(peer_, size) : shm_.reserve_without_ring(size);
}

[[gnu::noinline]] void Channel::commit_without_ring(std::uint8_t kind, Bytes size) {
  network_ ? network_->commit_packet(peer_, kind, size) : shm_.commit_to_fifo(kind, size);
}

void Channel::pack_fragment(const ConstBuffer& data, Bytes offset,
                            std::span<std::byte> fragment) const {
  network_ ? pack_to_local(data, offset, fragment) : pack_to_shared(data, offset, fragment);
}

void Channel::prepare_streaming() {
  if (!network_) shm_.try_open_ring();
}

bool Channel::try_send_next_fragment(std::uint8_t kind, ByteSpan header, const ConstBuffer& data,
                                     Pipeline& pipeline) {
  if (pipeline.sent_bytes == 0 && pipeline.bounce_buffer.size == 0) {
    pipeline.bounce_buffer = shm_.try_acquire_bounce_buffer(pipeline.total_bytes);
  }
  return try_send_from_pipeline(kind, header, data, pipeline);
}

bool Channel::try_send_all_fragments(std::uint8_t first_kind, ByteSpan first_header,
                                     std::uint8_t next_kind, ByteSpan next_header,
                                     const ConstBuffer& data) {
  Pipeline pipeline{data.size()};
  if (!shm_.try_reserve_message(pipeline.total_bytes, pipeline.bounce_buffer)) return false;
  try_send_from_pipeline(first_kind, first_header, data, pipeline);
  while (pipeline.sent_bytes < pipeline.total_bytes) {
    try_send_from_pipeline(next_kind, next_header, data, pipeline);
  }
  return true;
}

// A fragment is entirely in the bounce buffer, or entirely after it.
bool Channel::try_send_from_pipeline(std::uint8_t kind, ByteSpan header, const ConstBuffer& data,
                                     Pipeline& pipeline) {
  const Bytes offset = pipeline.sent_bytes;
  const bool uses_bounce_buffer = offset < pipeline.bounce_buffer.size;
  const Bytes end = uses_bounce_buffer ? pipeline.bounce_buffer.size : pipeline.total_bytes;
  const Bytes size =
      std::min(end - offset, network_ ? capabilities_.max_packet_bytes - first_line_bytes
                                      : shm::get_fragment_size(data, offset, pipeline.total_bytes));
  const bool is_sent =
      uses_bounce_buffer
          ? shm_.try_send_bounce_fragment(kind, header, data, offset, size, pipeline.bounce_buffer)
          : try_send_fragment(kind, header, data, offset, size);
  if (is_sent) pipeline.sent_bytes += size;
  return is_sent;
}

bool Channel::try_wake_progress_thread() const {
  if (network_) return false;
  shm_.get_local_peer().get_control_block().progress_thread_event.notify_waiters();
  return true;
}

bool Channel::is_peer_finalized() const {
  return network_ ? network_->has_terminated(peer_) : shm_.get_local_peer().is_finalized();
}

}  // namespace dunlin::transport
