#include "engine/protocol/select.hpp"

#include <gtest/gtest.h>

namespace dunlin {
namespace {

using enum SendProtocol;
using transport::ChannelCapabilities;

constexpr ChannelCapabilities shared_memory{.max_packet_bytes = 64_KiB,
                                            .max_eager_bytes = 384_KiB,
                                            .has_eager_pipeline = true,
                                            .has_single_copy = true};
constexpr ChannelCapabilities tcp{.max_packet_bytes = 128_KiB,
                                  .max_eager_bytes = 384_KiB,
                                  .max_zcopy_bytes = 2_MiB,
                                  .has_rdma = true};
constexpr ChannelCapabilities verbs{.max_packet_bytes = 32_KiB,
                                    .max_eager_bytes = 32_KiB - transport::first_line_bytes,
                                    .has_rdma = true};

constexpr std::int64_t full_credits = 4_MiB;
constexpr std::int64_t rts_cost = packet::get_credit_cost(0);

struct Row {
  const ChannelCapabilities& channel;
  SendParameters send;
  SendProtocol expected;
};

// clang-format off
const Row rows[] = {
    // By size.
    {shared_memory, {.size = 0, .credits = full_credits}, eager},
    {shared_memory, {.size = 16_KiB, .credits = full_credits}, eager},
    {shared_memory, {.size = 16_KiB + 1, .credits = full_credits}, eager_pipelined},
    {shared_memory, {.size = 384_KiB, .credits = full_credits}, eager_pipelined},
    {shared_memory, {.size = 384_KiB + 1, .credits = full_credits}, rendezvous},
    {tcp, {.size = 16_KiB, .credits = full_credits}, eager},
    {tcp, {.size = 16_KiB + 1, .credits = full_credits}, eager_zcopy},
    {tcp, {.size = 2_MiB, .credits = full_credits}, eager_zcopy},
    {tcp, {.size = 2_MiB + 1, .credits = full_credits}, rendezvous},
    {verbs, {.size = verbs.max_eager_bytes, .credits = full_credits}, eager},
    {verbs, {.size = verbs.max_eager_bytes + 1, .credits = full_credits}, rendezvous},

    // Noncontiguous data.
    {tcp, {.size = 100_KiB, .is_contiguous = false, .credits = full_credits}, eager},
    {tcp, {.size = 128_KiB, .is_contiguous = false, .credits = full_credits}, eager_multi_packet},
    {tcp, {.size = 384_KiB + 1, .is_contiguous = false, .credits = full_credits}, rendezvous},
    {shared_memory, {.size = 64_KiB, .is_contiguous = false, .credits = full_credits, .has_rendezvous_budget = true}, eager_pipelined},

    // Credits.
    {shared_memory, {.size = 8, .credits = rts_cost + 8}, eager},
    {shared_memory, {.size = 8, .credits = rts_cost + 7}, blocked},
    {shared_memory, {.size = 8, .may_overdraw = true, .credits = -1}, eager},
    {shared_memory, {.size = 64_KiB, .credits = rts_cost}, rendezvous},
    {shared_memory, {.size = 64_KiB, .credits = rts_cost - 1}, blocked},
    {shared_memory, {.size = 64_KiB, .may_overdraw = true, .credits = -1}, rendezvous},
    {shared_memory, {.size = 64_KiB, .credits = rts_cost, .has_rendezvous_budget = true}, rendezvous},
    {tcp, {.size = 64_KiB, .credits = 64_KiB}, rendezvous},
    {tcp, {.size = 384_KiB, .credits = 1_MiB, .reserved_credits = 1_MiB}, eager_zcopy},
    {tcp, {.size = 384_KiB + 1, .credits = 1_MiB, .reserved_credits = 1_MiB}, rendezvous},

    // The state of a shared-memory connection.
    {shared_memory, {.size = 8_KiB, .credits = full_credits, .has_bounce_buffer = true}, eager},
    {shared_memory, {.size = 8_KiB + 1, .credits = full_credits, .has_bounce_buffer = true}, eager_pipelined},
    {shared_memory, {.size = 16_KiB + 1, .credits = full_credits, .is_in_shared_heap = true}, rendezvous},
    {shared_memory, {.size = 24_KiB, .credits = full_credits, .has_rendezvous_budget = true}, eager_pipelined},
    {shared_memory, {.size = 24_KiB + 1, .credits = full_credits, .has_rendezvous_budget = true}, rendezvous_buffered},
    {shared_memory, {.size = 64_KiB, .credits = full_credits, .should_defer_ring_creation = true}, rendezvous_buffered},
    {shared_memory, {.size = 64_KiB, .is_synchronous = true, .credits = full_credits, .has_rendezvous_budget = true}, eager_pipelined},
    {shared_memory, {.size = 64_KiB, .is_synchronous = true, .credits = full_credits, .should_defer_ring_creation = true}, rendezvous},

    // The fallback for a full channel.
    {shared_memory, {.size = 16_KiB, .credits = full_credits, .has_bounce_buffer = true, .is_channel_full = true}, eager},
    {shared_memory, {.size = 64_KiB, .credits = full_credits, .is_channel_full = true}, rendezvous},
    {tcp, {.size = 64_KiB, .credits = full_credits, .is_channel_full = true}, eager_zcopy},
};
// clang-format on

TEST(SelectSendProtocol, MatchesTable) {
  for (const Row& row : rows) {
    EXPECT_EQ(get_protocol_name(select_send_protocol(row.channel, row.send)),
              get_protocol_name(row.expected))
        << "row " << &row - rows << ", size " << row.send.size;
  }
}

// Vci::send relies on this, and does not call `select_send_protocol` for such a message.
TEST(SelectSendProtocol, InlineSizeIsEagerInEveryConnectionState) {
  for (const ChannelCapabilities& channel : {shared_memory, tcp, verbs}) {
    for (int flags = 0; flags < 32; ++flags) {
      const auto is_set = [&](int bit) { return (flags >> bit & 1) != 0; };
      const SendParameters send{.size = engine_tuning::max_inline_eager_bytes,
                                .is_contiguous = is_set(0),
                                .credits = full_credits,
                                .has_bounce_buffer = is_set(1),
                                .is_in_shared_heap = is_set(2),
                                .has_rendezvous_budget = is_set(3),
                                .should_defer_ring_creation = is_set(4)};
      EXPECT_EQ(select_send_protocol(channel, send), eager) << flags;
    }
  }
}

}  // namespace
}  // namespace dunlin
