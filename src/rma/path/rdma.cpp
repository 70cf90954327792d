// NIC atomics need not be coherent with CPU atomics. Whether the NIC updates an element therefore
// depends only on what all ranks agree on: the target, region, operation, type and alignment.
// Concurrent accumulates on one element use the same operation or only read, so either the NIC or
// the CPU executes all of them.
#include "rma/path/rdma.hpp"

#include <array>
#include <optional>

#include "base/counters.hpp"
#include "datatype/blocks.hpp"
#include "datatype/named_types.hpp"
#include "rma/completion.hpp"
#include "rma/path/am_origin.hpp"
#include "rma/tuning.hpp"

namespace dunlin::rma {
namespace {

using transport::AtomicOp;
using transport::AtomicType;

Counter rdma_transfer_counter("rma_native_transfers", "Puts and gets done by the provider's RMA");
Counter nic_atomic_counter("rma_native_atomics", "Accumulates done by the provider's atomics");

std::optional<AtomicType> to_atomic_type(const NamedType& type) {
  using enum AtomicType;
  if (type.group == TypeGroup::pair) return std::nullopt;
  const bool is_complex = type.group == TypeGroup::complex;
  constexpr std::pair<ScalarType, AtomicType> integers[] = {
      {ScalarType::i8, int8},    {ScalarType::i16, int16}, {ScalarType::i32, int32},
      {ScalarType::i64, int64},  {ScalarType::u8, uint8},  {ScalarType::u16, uint16},
      {ScalarType::u32, uint32}, {ScalarType::u64, uint64}};
  for (const auto& [scalar_type, atomic] : integers) {
    if (type.scalar_type == scalar_type) return atomic;
  }
  if (type.scalar_type == ScalarType::f32) return is_complex ? complex64 : float32;
  if (type.scalar_type == ScalarType::f64) return is_complex ? complex128 : float64;
  return std::nullopt;
}

std::optional<AtomicOp> to_atomic_op(const RmaOperation& operation) {
  using enum AtomicOp;
  if (operation.opcode == RmaOpcode::compare_and_swap) return compare_swap;
  constexpr std::pair<OpId, AtomicOp> ops[] = {
      {OpId::sum, sum}, {OpId::no_op, read}, {OpId::replace, write}, {OpId::max, max},
      {OpId::min, min}, {OpId::prod, prod},  {OpId::land, land},     {OpId::band, band},
      {OpId::lor, lor}, {OpId::bor, bor},    {OpId::lxor, lxor},     {OpId::bxor, bxor}};
  for (const auto& [id, atomic] : ops) {
    if (operation.op == id) return atomic;
  }
  return std::nullopt;
}

// Returns the provider's atomic for `operation`, if it has both the fetching and the plain form.
std::optional<transport::AtomicOperation> find_atomic(WindowState& window,
                                                      const RmaOperation& operation) {
  const NamedType& element = get_named_type(operation.element_type->get_id());
  const auto type = to_atomic_type(element);
  const auto op = to_atomic_op(operation);
  const bool always_fetches = op == AtomicOp::read || op == AtomicOp::compare_swap;
  const bool is_supported = type && op && window.rdma->supports_atomic(*op, *type, true) &&
                            (always_fetches || window.rdma->supports_atomic(*op, *type, false));
  // MPI_NO_OP may race with an operation that the CPU executes, and read a torn wide element.
  const bool can_tear = element.size > 8 && !window.is_same_op;
  if (is_supported && !can_tear) return transport::AtomicOperation{*op, *type, operation.size};

  const bool is_swap = operation.opcode == RmaOpcode::compare_and_swap;
  if (window.reported_missing_atomics
          .emplace(is_swap ? 0 : static_cast<int>(operation.op),
                   operation.element_type->get_index())
          .second) {
    window.record_path(
        "active messages for some accumulates",
        is_supported
            ? format_text("{} is wider than CPU atomics, and accumulate_ops is "
                          "not same_op",
                          element.name)
            : format_text("provider {} has no atomic {} on {}",
                          window.rdma->get_capabilities().provider,
                          is_swap ? "compare-and-swap" : Op::get_named(operation.op).get_name(),
                          element.name));
  }
  return std::nullopt;
}

// Whether one RDMA operation per contiguous target block costs less than packing the blocks.
bool has_large_blocks(const RmaOperation& operation, const transport::Capabilities& capabilities) {
  if (!operation.origin.is_contiguous() || !operation.result.is_contiguous()) return false;
  std::array<Block, tuning::sampled_block_count> sample;
  const std::span<Block> blocks = list_blocks(*operation.target.type, 0, operation.size, sample);
  Bytes bytes = 0;
  for (const Block& block : blocks) bytes += block.size;
  return bytes >= blocks.size() * (capabilities.prefers_packets ? tuning::min_software_block_bytes
                                                                : tuning::min_hardware_block_bytes);
}

// Whether `operation` could be reordered before an in-flight atomic that it must follow.
bool can_violate_ordering(const Target& target, const RmaOperation& operation) {
  const Target::NicAtomicRange& earlier = target.nic_atomics_in_flight;
  const Aint low = operation.get_address();
  if (low >= earlier.high || low + static_cast<Aint>(operation.size) <= earlier.low) return false;
  const AccumulateOrdering& required = target.window.ordering;
  const transport::Capabilities& guaranteed = target.window.rdma->get_capabilities();
  const auto is_violated = [](bool occurs, bool is_required, bool is_guaranteed) {
    return occurs && is_required && !is_guaranteed;
  };
  const bool reads = operation.has_result();
  const bool writes = operation.is_write();
  return is_violated(reads && earlier.has_read, required.read_after_read,
                     guaranteed.orders_read_after_read) ||
         is_violated(reads && earlier.has_write, required.read_after_write,
                     guaranteed.orders_read_after_write) ||
         is_violated(writes && earlier.has_read, required.write_after_read,
                     guaranteed.orders_write_after_read) ||
         is_violated(writes && earlier.has_write, required.write_after_write,
                     guaranteed.orders_write_after_write);
}

// A software provider makes one system call per RDMA operation, while packets are coalesced.
// Packets also need no round trip before MPI_Win_complete.
bool should_use_active_messages(const Target& target, const RmaOperation& operation) {
  const bool is_streaming =
      target.last_acked != target.last_sent ||
      target.local_completion.pending_count + target.remote_completion.pending_count >= 2;
  return target.window.rdma->get_capabilities().prefers_packets &&
         ((is_streaming && operation.size <= tuning::max_coalesced_operation_bytes) ||
          (target.window.epochs.is_started &&
           operation.size <= get_max_fragment_bytes(target, operation)));
}

RdmaResult record_fallback(WindowState& window, PathReason reason) {
  window.record_path(reason);
  return RdmaResult::unsupported;
}

RdmaResult issue_transfer(Target& target, const transport::RemoteAddress& remote_address,
                          const RmaOperation& operation) {
  WindowState& window = target.window;
  transport::RdmaEndpoint& rdma = *window.rdma;
  if (!operation.is_contiguous()) {
    return has_large_blocks(operation, rdma.get_capabilities())
               ? RdmaResult::needs_split
               : record_fallback(window, PathReason::noncontiguous);
  }
  if (operation.is_write()) {
    const bool copied = operation.size <= transport::RdmaEndpoint::max_inline_bytes;
    rdma.start_write(remote_address, {operation.origin.data(), operation.size},
                     copied ? target.remote_completion : *operation.completion);
  } else {
    rdma.start_read(remote_address, {operation.result.data(), operation.size},
                    *operation.completion);
  }
  rdma_transfer_counter.add();
  window.record_path(PathReason::provider_rma);
  return RdmaResult::issued;
}

RdmaResult issue_atomic(Target& target, const transport::RemoteAddress& remote_address,
                        const RmaOperation& operation, std::unique_lock<Vci>& lock) {
  WindowState& window = target.window;
  if (!target.uses_nic_atomics) return record_fallback(window, PathReason::shared_node);
  std::optional<transport::AtomicOperation> atomic = find_atomic(window, operation);
  if (!atomic) return RdmaResult::unsupported;
  // Either path is correct only if the provider's atomics are coherent with the target's CPU.
  if (window.rdma->get_capabilities().has_coherent_atomics &&
      (!operation.is_contiguous() || operation.size > tuning::max_software_atomic_bytes)) {
    return record_fallback(window, PathReason::large_accumulate);
  }
  if (!operation.is_contiguous()) return RdmaResult::needs_split;
  if (remote_address.address % get_named_type(operation.element_type->get_id()).alignment) {
    return record_fallback(window, PathReason::unaligned);
  }
  if (can_violate_ordering(target, operation) ||
      (target.last_acked < target.last_accumulate && window.ordering.any())) {
    lock.unlock();
    flush_target(target, CompletionLevel::target);
    lock.lock();
  }
  if (operation.is_write()) atomic->operand = operation.origin.data();
  if (operation.has_result()) atomic->result = operation.result.data();
  if (atomic->op == AtomicOp::compare_swap) {
    atomic->compare = operation.origin.data() + operation.size;
  }
  window.rdma->start_atomic(
      remote_address, *atomic,
      operation.has_result() ? *operation.completion : target.remote_completion);

  Target::NicAtomicRange& in_flight = target.nic_atomics_in_flight;
  in_flight.low = std::min(in_flight.low, operation.get_address());
  in_flight.high = std::max<Aint>(in_flight.high, operation.get_address() + operation.size);
  in_flight.has_read |= operation.has_result();
  in_flight.has_write |= operation.is_write();
  nic_atomic_counter.add();
  window.record_path(PathReason::provider_atomics);
  return RdmaResult::issued;
}

}  // namespace

[[gnu::noinline]] RdmaResult try_rdma(Target& target, const Region& region,
                                      const RmaOperation& operation) {
  WindowState& window = target.window;
  std::unique_lock lock(window.vci);
  if (!window.rdma) return record_fallback(window, PathReason::no_provider_rma);
  if (!region.is_registered) return record_fallback(window, PathReason::unregistered);
  if (should_use_active_messages(target, operation)) {
    return record_fallback(window, PathReason::small_operation_stream);
  }
  const transport::RemoteAddress remote_address{target.proc, region.key,
                                                static_cast<Bytes>(operation.get_address())};
  const RdmaResult result = operation.is_atomic()
                                ? issue_atomic(target, remote_address, operation, lock)
                                : issue_transfer(target, remote_address, operation);
  if (result != RdmaResult::issued) return result;
  mark_pending(target);
  if (window.rdma->is_congested()) {
    lock.unlock();
    wait_for_target(target, [&] { return !window.rdma->is_congested(); });
  }
  return result;
}

[[gnu::noinline]] void order_after_nic_atomics(Target& target) {
  std::unique_lock lock(target.window.vci);
  const Target::NicAtomicRange& in_flight = target.nic_atomics_in_flight;
  if (!(in_flight.has_read || in_flight.has_write) || !target.window.ordering.any()) return;
  lock.unlock();
  flush_target(target, CompletionLevel::ordered);
}

}  // namespace dunlin::rma
