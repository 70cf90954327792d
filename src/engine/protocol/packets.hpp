// The wire format of the point-to-point protocols.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "device/ipc_cache.hpp"
#include "engine/envelope.hpp"
#include "engine/matching/match_header.hpp"
#include "engine/tuning.hpp"
#include "memory/memory_handle.hpp"

namespace dunlin::packet {

// It converts to the `kind` of a transport::Channel.
enum Kind : std::uint8_t {
  eager_only,       // MatchHeader, and the whole message
  eager_first,      // EagerFirst, and a fragment
  eager_middle,     // EagerMiddle, and a fragment
  eager_zcopy,      // EagerZcopy, and a fragment; the transport delivers the remainder
  rts,              // Rts: request to send
  rts_buffered,     // the same for a message that has consumed the credits of an eager one
  rts_payload,      // the first bytes of the message of the preceding RTS
  cts,              // Cts: clear to send
  rendezvous_data,  // RendezvousData, and a fragment
  send_ack,         // RequestId: the send is complete
  write_fin,        // RequestId, and the message's last bytes: the sender has written all others
  cancel_request,   // CancelRequest
  cancel_response,  // CancelResponse
  credit,           // Credit
  credit_request,   // empty: the sender has messages that wait for credits
  wakeup,           // empty: keeps the receiver's progress thread polling
  active_message,   // and the following values: one for each ActiveMessageId
};

// Flow control. The application's messages and the library's own have separate credits.

enum class CreditPool : std::uint32_t { application, internal };

constexpr CreditPool get_credit_pool(Context context) {
  return is_internal(context) ? CreditPool::internal : CreditPool::application;
}

// The credits that a message consumes: the memory that it needs if it is unexpected.
constexpr std::int64_t get_credit_cost(Bytes eager_bytes) {
  return static_cast<std::int64_t>(eager_bytes) + engine_tuning::message_overhead_bytes;
}

struct Credit {
  std::int32_t bytes;
  CreditPool pool;
};

// Eager.

struct EagerFirst {
  MatchHeader match_header;
  std::uint32_t size;
  RequestId synchronous_send;  // the request that waits for a `send_ack`
};

struct EagerMiddle {};

struct EagerZcopy {
  EagerFirst first;
  Credit credit;  // piggybacked, which saves a packet
};

// Rendezvous. An RTS or CTS is a common header, followed by a handle that only the copy method
// interprets. With no handle, the data can move only as `rendezvous_data` packets.

// Packed, so that a SingleCopyRts fits in one cache line.
struct [[gnu::packed]] Rts {
  MatchHeader match_header;
  Bytes size;
  RequestId send;
};

struct Cts {
  RequestId send;
  RequestId receive;
  Bytes size;
};

struct [[gnu::packed]] ChunkCounterId {
  std::uint32_t generation;
  SharedOffset offset;  // of a SharedChunkCounter
};

struct [[gnu::packed]] SingleCopySource {
  ChunkCounterId counter;
  std::array<std::byte, sizeof(MemoryHandle)> memory;  // a MemoryHandle, unaligned
};

struct SingleCopyDestination {
  MemoryHandle memory;
  std::uint16_t prefers_single_copy;  // to a pipelined copy
  std::uint16_t rendezvous_budget;    // see RendezvousBudget
};

// A local peer tells this from a SingleCopySource by its size.
struct DeviceSource {
  ChunkCounterId counter;
  device::ExportedView view;
};

// A packed rkey follows if the sender has registered its buffer.
struct RdmaSource {
  std::uint32_t rts_payload_bytes;  // of the `rts_payload` packet that comes next
};

// A packed rkey follows.
struct RdmaDestination {
  std::uint64_t accepts_rts_payload;  // also set if the sender sent none
};

template <class Header, class Handle>
struct WithHandle {
  Header header;
  Handle handle;
};
using SingleCopyRts = WithHandle<Rts, SingleCopySource>;
using SingleCopyCts = WithHandle<Cts, SingleCopyDestination>;
struct [[gnu::packed]] DeviceRts {
  DeviceRts(const Rts& rts, const DeviceSource& source)
      : header(rts), handle(std::bit_cast<decltype(handle)>(source)) {}

  Rts header;
  std::array<std::byte, sizeof(DeviceSource)> handle;  // unaligned
};
using DeviceCts = WithHandle<Cts, device::ExportedView>;
using RdmaRts = WithHandle<Rts, RdmaSource>;
using RdmaCts = WithHandle<Cts, RdmaDestination>;

struct RendezvousData {
  std::uint64_t receive;
  Bytes offset;
};

// Cancellation.

struct CancelRequest {
  Context context;
  std::int64_t tag;
  SequenceNumber sequence_number;
};

struct CancelResponse {
  SequenceNumber sequence_number;
  std::uint64_t is_cancelled;
};

}  // namespace dunlin::packet
