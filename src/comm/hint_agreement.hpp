#pragma once

#include <cstdint>
#include <vector>

#include "coll/team.hpp"
#include "comm/context_id.hpp"
#include "comm/hints.hpp"
#include "engine/request/task.hpp"

namespace dunlin {

// One rank's state in the reduction by which ranks agree on hints and on a new context id.
//
// For each non-local hint, a rank contributes the hash of its value and the complement of that
// hash. After a bitwise OR over all ranks, the two words share no set bit if and only if all hashes
// were equal. The message size depends only on the hint table.
class HintAgreement {
 public:
  HintAgreement(Hints current, const Info* info, Hints::Phase phase);

  // Excludes this rank's values from the comparison.
  void clear_contribution();

  // Takes the team's next call ticket immediately. This object must not move until the Task ends.
  Task start_reduction(coll::Team& team);

  // The results. `get_hints` throws if a hint that must be equal differs between ranks.
  Hints get_hints() const;
  ContextId get_context_id() const;

 private:
  Hints proposed_;
  std::vector<std::uint64_t> words_;  // two for each hint, then rank 0's context id
};

}  // namespace dunlin
