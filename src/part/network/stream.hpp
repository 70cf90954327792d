// The pushed protocol: between nodes, and between local peers without CMA.
//
// A stream carries a range of the sender's fragments over one VCI, whose lock guards each end. The
// receiver sends a CTS for a round, and the sender replies with byte ranges tagged with the round:
// small ones in packets, large ones by an RDMA write and a FIN. On a channel with zero copy, a
// large one is a point-to-point message instead, after a packet that has the receiver post its
// receive. A small message may run a few rounds ahead; the receiver then buffers its packets until
// it starts those rounds.
#pragma once

#include <span>

#include "engine/vci.hpp"
#include "part/init_message.hpp"
#include "part/ready_flag.hpp"
#include "part/tuning.hpp"
#include "transport/rdma_endpoint.hpp"

namespace dunlin::part {

struct Packet {
  enum class Kind : std::uint32_t {
    cts,
    size_mismatch,
    data,
    write_fin,
    message_follows,
    abort,
    abort_ack
  };
  enum class Placement : std::uint32_t { none, rdma_write, message };

  Kind kind = Kind::cts;
  Placement placement = Placement::none;  // cts: how large ranges can bypass packets
  std::uint64_t id = 0;                   // of the init message
  Round round = 0;
  Range bytes{};               // size_mismatch: the whole receive buffer
  transport::RemoteKey key{};  // this and `address` are for Placement::rdma_write
  std::uint64_t address = 0;
};
static_assert(sizeof(Packet) + tuning::max_payload_bytes <= Vci::max_active_message_bytes);

// How many rounds the sender may run ahead of the last CTS.
Round get_max_rounds_ahead(Bytes total_bytes);
// Smaller ranges are sent in packets.
Bytes get_min_write_bytes(const transport::RdmaEndpoint& rdma);

inline Tag get_data_tag(std::uint64_t id) { return static_cast<Tag>(id & tag_upper_bound); }

// Returns the VCI of a request's stream, the same on both sides.
Vci& get_stream_vci(const Vci& request_vci, std::uint32_t stream);

// Makes progress on a stream's VCI for a thread that waits on `request_vci`.
bool progress_stream(Vci& vci, const Vci& request_vci);

void send_packet(Vci& vci, Proc to, const Packet& packet, std::span<const std::byte> payload = {},
                 Delivery delivery = Delivery::immediate);

// Reports to the sender that the total sizes differ.
void send_size_mismatch(Vci& request_vci, Proc sender, const InitMessage& init_message,
                        Bytes expected);

}  // namespace dunlin::part
