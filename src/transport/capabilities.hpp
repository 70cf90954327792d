// What a channel can do. Protocols select by these values, never by the type of the transport.
#pragma once

#include "base/types.hpp"

namespace dunlin::transport {

// Up to this size, as in MPICH, every channel sends a message eagerly while the sender has credits.
constexpr Bytes guaranteed_eager_bytes = 16_KiB;
// The largest values that any channel has for the capabilities of the same names.
constexpr Bytes max_eager_bytes = 384_KiB;
constexpr Bytes max_zcopy_bytes = 2_MiB;

struct ChannelCapabilities {
  Bytes max_packet_bytes = 0;
  // The largest eager message that is copied through the channel.
  Bytes max_eager_bytes = guaranteed_eager_bytes;
  // The largest eager message that is sent from the application's buffer; 0 without zero copy.
  Bytes max_zcopy_bytes = 0;
  // The receiver copies one fragment of an eager message out while the sender copies the next in.
  bool has_eager_pipeline = false;
  // The peer's buffers may be accessible by a mapping or by CMA; its LocalPeer decides for each.
  bool has_single_copy = false;
  bool has_rdma = false;
  // The provider runs in software, so the peer serves RDMA only while it polls.
  bool needs_remote_progress = false;
};

}  // namespace dunlin::transport
