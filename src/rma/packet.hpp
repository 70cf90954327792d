// The active messages of a window. Packets from one process to another arrive in order.
#pragma once

#include <cstdint>
#include <span>

#include "rma/path/rma_operation.hpp"
#include "rma/tuning.hpp"

namespace dunlin::rma {

enum class PacketKind : std::uint8_t {
  // These have a sequence number. Acknowledgments are cumulative.
  operation,  // a fragment of an operation, with its operands
  bulk,       // a large put or get, whose data is a point-to-point message
  flush,
  lookup,  // requests the region at `address`
  // Replies, which acknowledge a sequence number.
  ack,
  results,
  region,
  // These have no sequence number.
  put_ack,      // the data of a bulk put has been written
  range_error,  // an operation was outside the window
  layout,       // a fragment of a serialized datatype
  layout_end,   // its last fragment; the datatype is valid until the next one
  lock,
  lock_granted,
  unlock,
  post,
  complete,
  revoke,  // the region at `address` is being detached
  revoke_ack,
};

// With 16 bytes of operands, the packet fits in one cache line of the ring.
struct Header {
  Context window;
  Aint address = 0;
  std::uint64_t sequence_number = 0;
  std::uint16_t size = 0;  // of the fragment's packed data
  PacketKind kind;
  RmaOpcode opcode = RmaOpcode::put;
  OpId op = OpId::null;
  TypeId element_type = TypeId::null;
  LockMode mode = LockMode::shared;
  bool needs_ack : 1 = false;
  bool is_extended : 1 = false;           // an Extent follows
  bool is_noncontiguous : 1 = false;      // the target datatype is the last layout sent
  bool from_progress_thread : 1 = false;  // the progress thread sent this reply
};
static_assert(sizeof(Header) == 32);

struct Extent {
  Count count;
  Bytes offset;  // in the packed form
  Bytes size;
};

static_assert(sizeof(Header) + sizeof(Extent) + tuning::max_fragment_bytes <=
              Vci::max_active_message_bytes);

inline Header make_header(const Target& target, PacketKind kind) {
  return {.window = target.window.context, .kind = kind};
}

inline void send_packet(Target& to, const Header& header, std::span<const std::byte> payload = {}) {
  to.window.vci.send_active_message(to.proc, ActiveMessageId::rma, as_byte_span(header), payload);
}

inline void send_packet(Target& to, PacketKind kind) { send_packet(to, make_header(to, kind)); }

}  // namespace dunlin::rma
