#include "transport/fabric/rdma/rdma_engine.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/counters.hpp"
#include "base/error.hpp"
#include "transport/fabric/tuning.hpp"

namespace dunlin::fabric {
namespace {

using transport::AtomicOp;
using transport::AtomicType;
using transport::Completion;
using transport::RemoteAddress;

Counter write_count("network_writes", "RMA writes that the provider has completed");
Counter tagged_send_count("network_tagged_sends", "Tagged sends that carried large messages");
Counter read_count("network_reads", "RMA reads that the provider has completed");
Counter bounced_bytes("network_bounced_bytes",
                      "Bytes of RMA that were copied because their memory could not be registered");
Counter atomic_count("network_atomics", "Atomics that the provider has completed");

// In the staging buffer of an atomic, after its operands.
constexpr Bytes result_offset = max_atomic_bytes;
constexpr Bytes compare_offset = 2 * max_atomic_bytes;
static_assert(compare_offset + max_atomic_bytes <= tuning::rdma_staging_bytes);

// In the order of the enumerations.
constexpr std::array fabric_ops{FI_MIN,         FI_MAX,          FI_SUM,  FI_PROD, FI_LOR,
                                FI_LAND,        FI_BOR,          FI_BAND, FI_LXOR, FI_BXOR,
                                FI_ATOMIC_READ, FI_ATOMIC_WRITE, FI_CSWAP};
struct Element {
  fi_datatype type;
  Bytes size;
};
constexpr std::array<Element, 12> elements{{{FI_INT8, 1},
                                            {FI_UINT8, 1},
                                            {FI_INT16, 2},
                                            {FI_UINT16, 2},
                                            {FI_INT32, 4},
                                            {FI_UINT32, 4},
                                            {FI_INT64, 8},
                                            {FI_UINT64, 8},
                                            {FI_FLOAT, 4},
                                            {FI_DOUBLE, 8},
                                            {FI_FLOAT_COMPLEX, 8},
                                            {FI_DOUBLE_COMPLEX, 16}}};
fi_op to_fabric_op(AtomicOp op) { return fabric_ops[static_cast<int>(op)]; }
Element get_element(AtomicType type) { return elements[static_cast<int>(type)]; }

}  // namespace

struct RdmaEngine::RdmaRequest final : WorkRequest {
  explicit RdmaRequest(RdmaEngine& owner) : WorkRequest(Kind::rdma), owner(owner) {}

  ssize_t try_post() override {
    const ssize_t result = opcode == Opcode::atomic ? post_atomic() : post_transfer();
    if (result == 0 && opcode == Opcode::probe) path->probe_request = this;
    if (result != 0) {  // other paths may need the bounce buffer while this one is blocked
      bounce.reset();
      if (staging) staging->end_operation();
    }
    return result;
  }
  void handle_completion(Bytes /*received_bytes*/) override {
    registration.reset();
    if (staging) staging->end_operation();
    if (path->peer.is_failed) {
      completion->status = transport::CompletionStatus::peer_failed;
      bounce.reset();
      local = nullptr;  // there is no result to copy
    }
    owner.completed_.push_back(*this);
  }
  bool is_write() const { return opcode <= Opcode::tagged_send; }
  std::optional<LocalBuffer> prepare_transfer(Rail& rail);
  bool continue_bounced_transfer();
  Bytes get_chunk_size() const { return bounce ? std::min(size, BounceBuffer::capacity) : size; }
  ssize_t post_transfer();
  ssize_t post_atomic();

  std::byte* use_staging_buffer() {
    is_staged = true;
    return (staging ? *staging : staging.emplace(tuning::rdma_staging_bytes)).data();
  }

  RdmaEngine& owner;
  Opcode opcode = Opcode::read;
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  std::byte* local = nullptr;  // for an atomic: the result buffer, or null
  Bytes size = 0;
  AtomicOp op{};
  AtomicType type{};
  Completion* completion = nullptr;

  bool is_staged = false;
  std::optional<RegisteredBuffer> staging;
  MrPtr registration;             // of `local`, while it is in flight
  bool is_unregistrable = false;  // `local` moves through `bounce`, a chunk at a time
  BounceLease bounce;
};

std::optional<LocalBuffer> RdmaEngine::RdmaRequest::prepare_transfer(Rail& rail) {
  if (rail.needs_descriptors() && !is_staged && size <= tuning::rdma_staging_bytes) {
    std::byte* copy = use_staging_buffer();
    if (is_write()) std::memcpy(copy, local, size);
  }
  if (is_staged) return staging->begin_operation(rail);
  if (!rail.needs_descriptors()) return LocalBuffer{local, nullptr};
  if (!registration && !is_unregistrable) {
    registration =
        rail.try_register(local, size, is_write() ? FI_WRITE : FI_READ).value_or(MrPtr());
    is_unregistrable = !registration;
  }
  if (registration) return LocalBuffer{local, fi_mr_desc(registration.get())};
  if (!(bounce = rail.try_lease_bounce_buffer())) return std::nullopt;
  if (is_write()) std::memcpy(bounce->memory.get(), local, get_chunk_size());
  return LocalBuffer{bounce->memory.get(), fi_mr_desc(bounce->registration.get())};
}

// Finishes a chunk. Returns whether another remains.
bool RdmaEngine::RdmaRequest::continue_bounced_transfer() {
  const Bytes chunk_size = get_chunk_size();
  if (!is_write()) std::memcpy(local, bounce->memory.get(), chunk_size);
  bounce.reset();
  bounced_bytes.add(chunk_size);
  local += chunk_size;
  address += chunk_size;
  return (size -= chunk_size) > 0;
}

ssize_t RdmaEngine::RdmaRequest::post_transfer() {
  Rail& rail = *path->rail;
  std::optional<LocalBuffer> buffer = prepare_transfer(rail);
  if (!buffer) return -FI_EAGAIN;
  const iovec local_iov{buffer->data, get_chunk_size()};
  if (opcode == Opcode::tagged_send) {
    const fi_msg_tagged message{&local_iov, &buffer->descriptor, 1, path->destination, address,
                                0,          get_context(),       0};
    return fi_tsendmsg(rail.get_endpoint(), &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
  }
  const fi_rma_iov remote_iov{address, get_chunk_size(), key};
  const fi_msg_rma message{&local_iov, &buffer->descriptor, 1, path->destination, &remote_iov,
                           1,          get_context(),       0};
  if (!is_write()) return fi_readmsg(rail.get_endpoint(), &message, FI_COMPLETION);
  const std::uint64_t completion_flag =
      opcode == Opcode::write ? FI_DELIVERY_COMPLETE : FI_INJECT_COMPLETE;
  return fi_writemsg(rail.get_endpoint(), &message, FI_COMPLETION | completion_flag);
}

ssize_t RdmaEngine::RdmaRequest::post_atomic() {
  Rail& rail = *path->rail;
  const std::optional<LocalBuffer> buffer = staging->begin_operation(rail);
  if (!buffer) return -FI_EAGAIN;
  void* descriptor = buffer->descriptor;
  const Element element = get_element(type);
  const Bytes count = size / element.size;
  const fi_ioc operand{buffer->data, count};
  const fi_ioc compare{buffer->data + compare_offset, count};
  fi_ioc result{buffer->data + result_offset, count};
  const fi_rma_ioc remote_iov{address, count, key};
  const fi_msg_atomic message{
      &operand,         &descriptor,   1, path->destination, &remote_iov, 1, element.type,
      to_fabric_op(op), get_context(), 0};
  if (op == AtomicOp::compare_swap) {
    return fi_compare_atomicmsg(rail.get_endpoint(), &message, &compare, &descriptor, 1, &result,
                                &descriptor, 1, FI_COMPLETION);
  }
  // A fetch's completion says that the result is here, which it can only be after the update.
  return local ? fi_fetch_atomicmsg(rail.get_endpoint(), &message, &result, &descriptor, 1,
                                    FI_COMPLETION | FI_DELIVERY_COMPLETE)
               : fi_atomicmsg(rail.get_endpoint(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

RdmaEngine::RdmaEngine(RailSet& rail_set) : rail_set_(rail_set) {}
RdmaEngine::~RdmaEngine() = default;

const transport::Capabilities& RdmaEngine::get_capabilities() const {
  return rail_set_.get_context().provider.capabilities;
}

Bytes RdmaEngine::get_max_atomic_count(AtomicOp op, AtomicType type, bool is_fetching) const {
  const Rail& rail = rail_set_.get_primary_rail();
  if (!(rail.get_info().caps & FI_ATOMIC)) return 0;
  const std::uint64_t form = op == AtomicOp::compare_swap          ? FI_COMPARE_ATOMIC
                             : is_fetching || op == AtomicOp::read ? FI_FETCH_ATOMIC
                                                                   : 0;
  const Element element = get_element(type);
  fi_atomic_attr limits{};
  const std::scoped_lock lock(rail.get_lock());
  if (fi_query_atomic(rail.get_domain(), element.type, to_fabric_op(op), &limits, form) != 0) {
    return 0;
  }
  return std::min(limits.count, max_atomic_bytes / element.size);
}

bool RdmaEngine::supports_atomic(AtomicOp op, AtomicType type, bool is_fetching) {
  return get_max_atomic_count(op, type, is_fetching) > 0;
}

std::unique_ptr<transport::MemoryRegion> RdmaEngine::register_memory(void* base, Bytes size) {
  if (!get_capabilities().has_rma || size == 0) return nullptr;
  Rail& rail = rail_set_.get_shared_rail();
  return rail.register_memory(base, size, FI_REMOTE_READ | FI_REMOTE_WRITE,
                              rail_set_.get_use_count(rail), Rail::KeyKind::unique);
}

std::unique_ptr<transport::MemoryRegion> RdmaEngine::register_address_space() {
  return get_capabilities().can_register_address_space ? register_memory(nullptr, UINTPTR_MAX)
                                                       : nullptr;
}

PeerPath& RdmaEngine::activate_path(Proc proc) {
  Peer& peer = rail_set_.get_peer(proc);
  rail_set_.record_traffic(peer);
  return rail_set_.get_window_path(peer);
}

RdmaEngine::RdmaRequest& RdmaEngine::start_request(Opcode opcode, PeerPath& path,
                                                   const RemoteAddress& target, Bytes offset,
                                                   Completion& completion) {
  auto* request = static_cast<RdmaRequest*>(free_list_.pop_front());
  if (!request) request = requests_.emplace_back(std::make_unique<RdmaRequest>(*this)).get();
  request->opcode = opcode;
  request->address = target.address - target.key.base_address + offset;
  request->key = target.key.key;
  request->is_staged = false;
  request->is_unregistrable = false;
  request->completion = &completion;
  ++completion.pending_count;
  ++in_use_count_;
  rail_set_.enqueue_request(path, *request);
  return *request;
}

// A datagram cannot serve as the connection probe: only a peer's primary rail receives datagrams.
void RdmaEngine::probe_connection(PeerPath& path, const RemoteAddress& target,
                                  Completion& completion) {
  if (path.remaining_probe_count == 0 || path.outstanding_count > 0 ||
      !rail_set_.get_context().provider.needs_connection_probe) {
    return;
  }
  RdmaRequest& request = start_request(Opcode::probe, path, target, 0, completion);
  request.local = nullptr;
  request.size = 1;
  request.use_staging_buffer();
}

// Writes to a stream are split into chunks, and only the last requests an acknowledgment. Between
// chunks the provider reads what the peer writes at the same time, while that is still in the
// cache.
void RdmaEngine::start_transfer(Opcode opcode, PeerPath& path, const RemoteAddress& target,
                                std::span<std::byte> local, Completion& completion) {
  const Provider& provider = rail_set_.get_context().provider;
  const bool is_chunked = provider.is_single_stream && opcode != Opcode::read;
  const Bytes max_bytes = std::min(
      {rail_set_.get_primary_rail().get_max_chunk_bytes(),
       is_chunked ? round_up(local.size() / tuning::max_rdma_request_count + 1, stream_chunk_bytes)
                  : SIZE_MAX});
  if (opcode == Opcode::write_before_packet && !(is_chunked && &path == &path.peer.path)) {
    opcode = Opcode::write;
  }
  path.has_unordered_write |= opcode == Opcode::write_before_packet;
  if (!local.empty()) probe_connection(path, target, completion);
  for (Bytes offset = 0; offset < local.size(); offset += max_bytes) {
    const bool is_unconfirmed = is_chunked && offset + max_bytes < local.size();
    RdmaRequest& request = start_request(is_unconfirmed ? Opcode::write_before_packet : opcode,
                                         path, target, offset, completion);
    request.local = local.data() + offset;
    request.size = std::min(max_bytes, local.size() - offset);
    if (request.is_write() && local.size() <= max_inline_bytes) {
      std::memcpy(request.use_staging_buffer(), request.local, request.size);
    }
    if (is_unconfirmed) {
      rail_set_.flush_path(path);
      rail_set_.poll_completions();
    }
  }
  rail_set_.flush_path(path);
}

void RdmaEngine::start_write(const RemoteAddress& destination, std::span<const std::byte> data,
                             Completion& completion) {
  start_transfer(Opcode::write, activate_path(destination.proc), destination,
                 {const_cast<std::byte*>(data.data()), data.size()}, completion);
}

void RdmaEngine::start_read(const RemoteAddress& source, std::span<std::byte> destination_buffer,
                            Completion& completion) {
  start_transfer(Opcode::read, activate_path(source.proc), source, destination_buffer, completion);
}

void RdmaEngine::start_atomic(const RemoteAddress& target,
                              const transport::AtomicOperation& operation, Completion& completion) {
  const Bytes max_bytes =
      get_max_atomic_count(operation.op, operation.type, operation.result != nullptr) *
      get_element(operation.type).size;
  if (max_bytes == 0) {
    fail(ErrorClass::intern, "provider {} lacks this atomic", get_capabilities().provider);
  }
  PeerPath& path = activate_path(target.proc);
  if (operation.size > 0) probe_connection(path, target, completion);
  for (Bytes offset = 0; offset < operation.size; offset += max_bytes) {
    RdmaRequest& request = start_request(Opcode::atomic, path, target, offset, completion);
    request.op = operation.op;
    request.type = operation.type;
    request.size = std::min(max_bytes, operation.size - offset);
    request.local = operation.result ? static_cast<std::byte*>(operation.result) + offset : nullptr;
    std::byte* staging_data = request.use_staging_buffer();
    const auto copy_in = [&](std::byte* destination, const void* source) {
      if (source) {
        std::memcpy(destination, static_cast<const std::byte*>(source) + offset, request.size);
      }
    };
    copy_in(staging_data, operation.operand);
    copy_in(staging_data + compare_offset, operation.compare);
  }
  rail_set_.flush_path(path);
}

bool RdmaEngine::is_congested() const { return in_use_count_ >= tuning::max_rdma_request_count; }

void RdmaEngine::finish_completions() {
  while (!completed_.empty() && !rail_set_.has_unreported_failures()) {
    auto* request = static_cast<RdmaRequest*>(completed_.pop_front());
    if (request->bounce && request->continue_bounced_transfer()) {
      rail_set_.enqueue_request(*request->path, *request);
      continue;
    }
    const Opcode opcode = request->opcode;
    (opcode == Opcode::tagged_send ? tagged_send_count
     : request->is_write()         ? write_count
     : opcode == Opcode::atomic    ? atomic_count
                                   : read_count)
        .add();
    if (request->is_staged && request->local && !request->is_write()) {
      const Bytes offset = opcode == Opcode::atomic ? result_offset : 0;
      std::memcpy(request->local, request->staging->data() + offset, request->size);
    }
    Completion& completion = *request->completion;
    free_list_.push_front(*request);
    --in_use_count_;
    completion.finish_operation();
  }
}

}  // namespace dunlin::fabric
