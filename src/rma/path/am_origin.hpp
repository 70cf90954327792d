// The origin side of operations sent as active messages. This path supports every target, datatype
// and operation. am_target.cpp is the target side.
#pragma once

#include "rma/packet.hpp"

namespace dunlin::rma {

// The maximum number of bytes of `operation` in one packet.
Bytes get_max_fragment_bytes(const Target& target, const RmaOperation& operation);

// May block on flow control, so do not hold the VCI lock.
void send_operation(Target& target, const RmaOperation& operation);
// The same for a target whose memory is on a device.
void send_device_operation(Target& target, const RmaOperation& operation);

// Handles a packet of kind `ack`, `results` or `region`.
void handle_ack(Target& target, const Header& header, std::span<const std::byte> results);

// An operation on host memory whose buffers are contiguous, with a lower bound of 0.
struct ContiguousOperation {
  const std::byte* operands;
  std::byte* result;
  Bytes size;
  OpId op = OpId::null;
  const Datatype* element_type = nullptr;
};

// The fast path for one packet to the unmapped region of a local peer that was accessed last.
// Returns false, and does nothing, for any other or invalid arguments.
template <RmaOpcode Opcode>
bool try_send_contiguous(Target& target, Aint displacement, const ContiguousOperation& arguments);

}  // namespace dunlin::rma
