// Protocol selection: a pure function of the channel, the message and the sender's credits.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "datatype/buffer.hpp"
#include "engine/protocol/packets.hpp"
#include "transport/capabilities.hpp"
#include "transport/payload.hpp"

namespace dunlin {

enum class SendProtocol : std::uint8_t {
  eager,                // one packet
  eager_pipelined,      // shared-memory fragments, in a bounce buffer if there is one
  eager_multi_packet,   // network packets
  eager_zcopy,          // the network reads the application's buffer
  rendezvous_buffered,  // the receiver copies the message at once, even if it is unexpected
  rendezvous,
  blocked,  // the send waits for credits
};

constexpr std::string_view get_protocol_name(SendProtocol protocol) {
  constexpr std::array<std::string_view, 7> names{
      "eager",      "eager_pipelined", "eager_multi_packet", "eager_zcopy", "rendezvous_buffered",
      "rendezvous", "blocked"};
  return names[std::to_underlying(protocol)];
}

// Whether the whole message has left the application's buffer when the send has started.
constexpr bool is_copied_eagerly(SendProtocol protocol) {
  return protocol <= SendProtocol::eager_multi_packet;
}

struct SendParameters {
  Bytes size = 0;
  bool is_contiguous = true;
  MemoryKind memory_kind = MemoryKind::host;
  bool is_synchronous = false;
  bool may_overdraw = false;  // the library's own messages never wait for credits
  std::int64_t credits = 0;
  std::int64_t reserved_credits = 0;  // that a zero-copy send above `max_eager_bytes` must leave

  // The state of a shared-memory connection.
  bool has_bounce_buffer = false;
  bool is_in_shared_heap = false;           // so the receiver can copy it with no system call
  bool has_rendezvous_budget = false;       // see RendezvousBudget
  bool should_defer_ring_creation = false;  // see engine_tuning::max_small_node_rank_count

  bool is_channel_full = false;  // the protocol that was selected first did not fit
};

// Whether a copy method can address the data directly.
constexpr bool is_addressable(const SendParameters& send) {
  return send.is_contiguous && send.memory_kind == MemoryKind::host;
}

constexpr bool is_zcopy_candidate(const transport::ChannelCapabilities& channel,
                                  const SendParameters& send) {
  return send.size > transport::guaranteed_eager_bytes && send.size <= channel.max_zcopy_bytes &&
         is_addressable(send);
}

constexpr SendProtocol select_send_protocol(const transport::ChannelCapabilities& channel,
                                            const SendParameters& send) {
  using enum SendProtocol;
  const std::int64_t cost = packet::get_credit_cost(send.size);
  const bool has_credits = send.credits >= cost;

  // A device buffer that should be sent eagerly has been replaced by a copy in host memory.
  const bool is_on_host = send.memory_kind == MemoryKind::host;
  if (is_on_host && send.size <= transport::guaranteed_eager_bytes) {
    if (!has_credits && !send.may_overdraw) return blocked;
    const bool uses_bounce_buffer = send.size > engine_tuning::max_inline_eager_bytes &&
                                    send.has_bounce_buffer && !send.is_channel_full;
    return uses_bounce_buffer ? eager_pipelined : eager;
  }

  if (is_zcopy_candidate(channel, send)) {
    const std::int64_t reserve = send.size > channel.max_eager_bytes ? send.reserved_credits : 0;
    if (send.credits >= cost + reserve) return eager_zcopy;
  } else if (is_on_host && has_credits && send.size <= channel.max_eager_bytes) {
    const bool can_single_copy = channel.has_single_copy && is_addressable(send) &&
                                 send.size >= engine_tuning::min_single_copy_bytes;
    const bool avoids_ring = can_single_copy && send.should_defer_ring_creation;
    const bool has_budget = can_single_copy && send.has_rendezvous_budget;
    if ((avoids_ring || has_budget) && !send.is_synchronous) return rendezvous_buffered;
    if (!avoids_ring && !send.is_in_shared_heap && !send.is_channel_full) {
      if (channel.has_eager_pipeline) return eager_pipelined;
      const bool fits_packet = transport::first_line_bytes + send.size <= channel.max_packet_bytes;
      return fits_packet ? eager : eager_multi_packet;
    }
  }
  return send.may_overdraw || send.credits >= packet::get_credit_cost(0) ? rendezvous : blocked;
}

}  // namespace dunlin
