#include "coll/shm/buffer_exporter.hpp"

#include <ranges>

#include "coll/team.hpp"
#include "engine/runtime.hpp"

namespace dunlin::coll {

std::optional<Slot::ExportedBuffer> BufferExporter::try_describe(const ConstBuffer& data,
                                                                 CmaPolicy cma_policy,
                                                                 bool inverts_default) const {
  const Slot::ExportedBuffer buffer{
      environment_.topology.get_memory_handle(data.data(), data.size()), data.size()};
  const SingleCopyCapabilities& capabilities = shape_.get_capabilities();
  const bool is_in_shared_heap = buffer.memory.get_type() == MemoryHandle::Type::shared_heap;
  const bool is_mapped = is_in_shared_heap || capabilities.can_map;
  const bool is_possible = is_mapped || (capabilities.allows_cma && cma_policy != CmaPolicy::never);
  const bool is_default =
      is_mapped || capabilities.prefers_cma || cma_policy == CmaPolicy::if_allowed;
  if (!is_possible || is_default == inverts_default) return {};
  if (is_in_shared_heap) return buffer;
  // The kernel cannot access every kind of page, and a reader has no fallback.
  shm::LocalPeer& self = *peers_[shape_.get_local_rank()];
  if (self.is_cma_allowed() && !self.can_access(buffer.memory, 1)) return {};
  return buffer;
}

// With sequentially consistent accesses, either the reader sees `revoked_call`, or the owner sees
// `importing_call`.
bool BufferExporter::try_begin_import(int owner) const {
  const SequenceNumber call_id = sequencer_.get_call_id();
  std::atomic<SequenceNumber>& importing_call = controls_[shape_.get_local_rank()].importing_call;
  if (importing_call.load(std::memory_order_relaxed) != call_id) importing_call.store(call_id);
  return controls_[owner].revoked_call.load() != call_id;
}

void BufferExporter::revoke_exports(const Team& team) {
  has_open_export_ = false;
  const SequenceNumber call_id = sequencer_.get_call_id();
  controls_[shape_.get_local_rank()].revoked_call.store(call_id);
  for (const auto& [local_rank, reader] : std::views::enumerate(controls_)) {
    environment_.transport.wait_until(team.get_vci(), [&] {
      const Proc proc = shape_.get_members()[static_cast<Rank>(local_rank)];
      if (has_any_failure() &&
          team.get_vci().get_runtime().get_failure_state().find_process_failure(proc))
        return true;
      return reader.importing_call.load() != call_id ||
             has_reached(reader.finished.load(std::memory_order_acquire),
                         sequencer_.get_last_step());
    });
  }
}

const std::byte* BufferExporter::view(int owner, const Slot::ExportedBuffer& buffer, Bytes offset,
                                      Bytes size) const {
  if (const std::byte* start = try_map(owner, buffer)) return start + offset;
  std::byte* copy = copies_[owner].reserve(size);
  if (!peers_[owner]->read_memory(copy, buffer.memory + offset, size)) {
    fail_with_errno(ErrorClass::other,
                    "cannot read the buffer of another rank by CMA; DUNLIN_COPY=ring disables CMA");
  }
  return copy;
}

}  // namespace dunlin::coll
