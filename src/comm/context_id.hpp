// Allocates the context id and the VCI of a new communicator, without a search for a free id.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/envelope.hpp"

namespace dunlin {

// A communicator owns two sets of contexts. The second carries the collectives of both groups of an
// intercommunicator, the edges of a new distributed graph, and the messages between the leaders of
// MPI_Intercomm_create.
constexpr Context secondary_context_offset = contexts_per_owner;
constexpr Context edges_context = secondary_context_offset + 2;
constexpr Context leaders_context = secondary_context_offset + 3;

// The values that all members of a communicator agree on at creation. No process has two
// communicators with the same context, but disjoint communicators may share one.
struct ContextId {
  Context context = 0;
  std::uint32_t vci_index = 0;
  std::uint32_t vci_stride = 0;  // 1 if consecutive ids are assigned to VCIs round-robin

  // The id at `offset` in the range that starts with this one.
  ContextId advance_by(std::uint32_t offset) const;
};

constexpr ContextId world_context_id{0};
constexpr ContextId self_context_id{contexts_per_comm};
constexpr Context closed_context = 2 * contexts_per_comm;

// Returns the first of `count` consecutive ids that no other process allocates.
ContextId reserve_context_ids(std::uint32_t count = 1);

// A new context id can travel in the words of a `coll::agree`: one rank proposes it, and the others
// leave these words zero.
constexpr std::size_t context_id_word_count = sizeof(ContextId) / sizeof(std::uint64_t);
void propose_context_id(std::span<std::uint64_t, context_id_word_count> words);
ContextId read_context_id(std::span<const std::uint64_t, context_id_word_count> words);

// The context on which processes with the same `tag` but no common communicator create one.
Context get_bootstrap_context(std::string_view tag);

// A range of context ids that rank 0 has broadcast. All members consume them in call order.
struct ContextIdLease {
  ContextId first;
  std::uint32_t size = 0;
  std::uint32_t used_count = 0;
  std::atomic<bool> is_received =
      false;  // set by the broadcast's Task; a release publishes `first`
};

}  // namespace dunlin
