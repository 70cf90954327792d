#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace dunlin {

// Separates the messages of different communicators. Each owns `contexts_per_owner` consecutive
// contexts, starting at a multiple of that number. All but the first carry the library's internal
// traffic, which has a separate credit pool.
using Context = std::uint64_t;
constexpr Context contexts_per_owner = 4;
constexpr Context collective_context = 1;
constexpr Context partitioned_context = 2;
constexpr Context setup_context = 3;
// A communicator is two owners; see comm/context_id.hpp.
constexpr Context contexts_per_comm = 2 * contexts_per_owner;
constexpr Context get_first_context(Context context) {
  return context - context % contexts_per_comm;
}
// No communicator owns this one. It carries ranges of partitioned messages, tagged by request.
constexpr Context partition_data_context =
    UINT64_MAX - (contexts_per_owner - 1) + partitioned_context;
constexpr bool is_internal(Context context) { return context % contexts_per_owner != 0; }

constexpr Proc any_proc{UINT32_MAX};

// The destination and match fields of an outgoing message.
struct Envelope {
  Context context;
  Proc destination;
  Tag tag;
  Rank source;  // MPI_SOURCE in the receiver's status
};

// The fields that matching compares. `peer` and `tag` may be `any_proc` and `any_tag`. Hot paths
// pass it by value: a wide load of fields that were just stored one by one stalls the core.
struct MatchKey {
  Context context;
  Proc peer;
  Tag tag;

  bool operator==(const MatchKey&) const = default;
};

// An `unthrottled` send is a standard one that does not wait for its match when credits run out.
enum class SendMode : std::uint8_t { standard, synchronous, unthrottled };

}  // namespace dunlin
