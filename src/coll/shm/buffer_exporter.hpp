#pragma once

#include <map>
#include <optional>
#include <span>

#include "coll/environment.hpp"
#include "coll/shm/call_sequencer.hpp"
#include "coll/shm/shm_shape.hpp"
#include "coll/tuning.hpp"
#include "memory/staging_buffer.hpp"

namespace dunlin::coll {

// When a buffer that its readers cannot map may be exported for CMA.
enum class CmaPolicy { never, if_faster, if_allowed };

constexpr CmaPolicy get_cma_policy(Bytes chunk_bytes) {
  return chunk_bytes < tuning::min_cma_bytes ? CmaPolicy::never : CmaPolicy::if_faster;
}

// Single-copy access to user buffers: describes this rank's, reads those of other ranks, and
// revokes the exports of a call that fails.
class BufferExporter {
 public:
  // Both spans are indexed by local rank.
  BufferExporter(Environment& environment, const ShmShape& shape, std::span<RankControl> controls,
                 std::span<shm::LocalPeer* const> peers, const CallSequencer& sequencer)
      : environment_(environment),
        shape_(shape),
        controls_(controls),
        peers_(peers),
        sequencer_(sequencer) {}

  // Returns nothing unless all ranks can read the contiguous `data` in place.
  std::optional<Slot::ExportedBuffer> try_describe(const ConstBuffer& data, CmaPolicy cma_policy,
                                                   bool inverts_default) const;

  bool has_open_export() const { return has_open_export_; }
  void open_export() { has_open_export_ = true; }
  // Call once all ranks have finished reading.
  void close_export() { has_open_export_ = false; }
  // Blocks until no rank reads this rank's buffers, which a failed call returns to the program.
  [[gnu::cold]] void revoke_exports(const Team& team);

  // Must precede each read of a buffer of `owner`. Returns false if that rank has revoked it.
  bool try_begin_import(int owner) const;
  // The buffer's address in this process, or null if it cannot be mapped.
  const std::byte* try_map(int owner, const Slot::ExportedBuffer& buffer) const {
    return peers_[owner]->try_map(buffer.memory, buffer.size);
  }
  // Reads to `target_offset` in the packed form of `target`. CMA cannot write to every kind of
  // page.
  bool try_read(int owner, const Slot::ExportedBuffer& buffer, Bytes offset, const Buffer& target,
                Bytes target_offset, Bytes size) const {
    return peers_[owner]->read_buffer(target, target_offset, buffer.memory + offset, size);
  }
  // Maps the range, or copies it. A copy is valid until the next view with the same `owner`.
  const std::byte* view(int owner, const Slot::ExportedBuffer& buffer, Bytes offset,
                        Bytes size) const;

 private:
  bool has_open_export_ = false;
  Environment& environment_;
  const ShmShape& shape_;
  const std::span<RankControl> controls_;
  const std::span<shm::LocalPeer* const> peers_;
  const CallSequencer& sequencer_;
  mutable std::map<int, StagingBuffer> copies_;  // by owner
};

}  // namespace dunlin::coll
