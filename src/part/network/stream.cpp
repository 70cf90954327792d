#include "part/network/stream.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "engine/progress/progress_service.hpp"
#include "engine/runtime.hpp"

namespace dunlin::part {

Round get_max_rounds_ahead(Bytes total_bytes) {
  return std::min<Round>(tuning::max_rounds_ahead, tuning::max_bytes_ahead / total_bytes);
}

Bytes get_min_write_bytes(const transport::RdmaEndpoint& rdma) {
  return rdma.get_capabilities().prefers_packets ? tuning::min_software_write_bytes
                                                 : tuning::min_hardware_write_bytes;
}

Vci& get_stream_vci(const Vci& request_vci, std::uint32_t stream) {
  return get_runtime().get_vci(
      static_cast<int>((request_vci.get_index() + stream) % shm::vci_count));
}

bool progress_stream(Vci& vci, const Vci& request_vci) {
  return &vci != &request_vci && !is_progress_thread && vci.progress();
}

void send_packet(Vci& vci, Proc to, const Packet& packet, std::span<const std::byte> payload,
                 Delivery delivery) {
  vci.send_active_message(to, ActiveMessageId::partitioned, as_byte_span(packet), payload,
                          delivery);
}

void send_size_mismatch(Vci& request_vci, Proc sender, const InitMessage& init_message,
                        Bytes expected) {
  send_packet(request_vci, sender,
              {.kind = Packet::Kind::size_mismatch, .id = init_message.id, .bytes = {0, expected}});
}

}  // namespace dunlin::part
