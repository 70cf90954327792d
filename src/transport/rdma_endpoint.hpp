// Access to the memory of processes on other nodes, by the provider's own RMA and atomics.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/types.hpp"
#include "transport/completion.hpp"

namespace dunlin::transport {

// What a peer needs to access a region from the VCI of the same index. Trivially copyable.
struct RemoteKey {
  std::uint64_t key = 0;
  std::uint64_t base_address = 0;  // the provider takes addresses relative to this
};

// An address in a peer's region. Check the range first: an overrun may hang or break the
// connection.
struct RemoteAddress {
  Proc proc;
  RemoteKey key;
  std::uint64_t address;  // virtual, in the peer
};

// Memory that peers may read and write. Destroying it, under the VCI lock, revokes the key.
class MemoryRegion {
 public:
  virtual ~MemoryRegion() = default;
  virtual RemoteKey get_key() const = 0;
};

enum class AtomicType : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64,
  complex64,
  complex128,
};

enum class AtomicOp : std::uint8_t {
  min,
  max,
  sum,
  prod,
  lor,
  land,
  bor,
  band,
  lxor,
  bxor,
  read,
  write,
  compare_swap,
};

struct AtomicOperation {
  AtomicOp op;
  AtomicType type;
  Bytes size;                     // of all elements together
  const void* operand = nullptr;  // null for `read`
  void* result = nullptr;         // if set, receives the old values
  const void* compare = nullptr;  // for `compare_swap`
};

// What the provider can do. It is the same on every rank of a job.
struct Capabilities {
  std::string provider;
  bool has_rma = false;
  bool can_register_address_space = false;  // with `register_address_space`
  // The target serves an operation only while it polls, and sees no completion for it.
  bool needs_remote_progress = false;
  // A small operation costs as much as a packet, and only packets are coalesced.
  bool prefers_packets = false;
  // The target's CPU executes atomics under `RdmaEndpoint::lock`, which its accumulates also take.
  bool has_coherent_atomics = false;
  // Which atomics to one peer take effect in the order of their calls. Nothing orders writes,
  // reads or packets against each other or against atomics: await their completion.
  bool orders_read_after_read = false;
  bool orders_read_after_write = false;
  bool orders_write_after_read = false;
  bool orders_write_after_write = false;
};

// RDMA of one VCI. The VCI lock guards it, and the VCI's progress completes its operations, which
// accept any size and unregistered local memory. Operations that the provider cannot accept yet are
// queued. An operation on a failed peer completes with CompletionStatus::peer_failed.
class RdmaEndpoint {
 public:
  virtual const Capabilities& get_capabilities() const = 0;
  // Whether the provider has this atomic, in its fetching form if `is_fetching`.
  virtual bool supports_atomic(AtomicOp op, AtomicType type, bool is_fetching) = 0;

  // Returns null if the provider rejects the memory. Keys are random unless the provider assigns
  // them.
  virtual std::unique_ptr<MemoryRegion> register_memory(void* base, Bytes size) = 0;
  // Covers memory that is mapped later too.
  virtual std::unique_ptr<MemoryRegion> register_address_space() = 0;

  // Each operation counts in `completion` until it has taken effect at the target and its results
  // have arrived. Data of up to `max_inline_bytes`, and all operands of atomics, are copied during
  // the call.
  static constexpr Bytes max_inline_bytes = 64;
  virtual void start_write(const RemoteAddress& destination, std::span<const std::byte> data,
                           Completion& completion) = 0;
  virtual void start_read(const RemoteAddress& source, std::span<std::byte> destination_buffer,
                          Completion& completion) = 0;
  virtual void start_atomic(const RemoteAddress& target, const AtomicOperation& operation,
                            Completion& completion) = 0;

  // Whether operations are queueing. Make progress until they are not, which bounds their memory.
  virtual bool is_congested() const = 0;

  // With `has_coherent_atomics`, these exclude the atomics of peers, which a poll of any VCI may
  // execute. Call nothing else of the engine in between.
  virtual void lock() = 0;
  virtual void unlock() = 0;

 protected:
  ~RdmaEndpoint() = default;
};

}  // namespace dunlin::transport
