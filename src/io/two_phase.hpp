#pragma once

#include "io/collective_error.hpp"
#include "io/file_domains.hpp"
#include "io/independent.hpp"

namespace dunlin::io {

// The parameters of one collective access, equal on all ranks.
struct CollectiveParams {
  bool is_buffering_enabled = true;
  FileDomains domains;
  Context context = 0;              // of the messages that describe slices
  std::uint32_t access_number = 0;  // distinguishes the messages of concurrent accesses
};

// Performs all ranks' accesses, by two-phase I/O where that is faster. Errors are stored in
// `collective_error`, on which the caller must agree afterwards.
Task transfer_collectively(coll::Team& team, LocalAccess local_access, CollectiveParams params,
                           CollectiveError& collective_error, Bytes& transferred_bytes);

}  // namespace dunlin::io
