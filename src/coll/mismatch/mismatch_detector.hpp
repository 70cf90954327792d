#pragma once

#include <cstdint>
#include <optional>

#include "base/error.hpp"
#include "base/types.hpp"
#include "os/clock.hpp"

namespace dunlin::coll {

class CollectiveCall;
class Team;

// The duration of one wait.
struct WaitState {
  std::uint32_t poll_count = 0;
  std::uint32_t probe_count = 0;
  os::Nanoseconds start_time = 0;
};

// Detects the mismatches that no slot or received message reveals.
class MismatchDetector {
 public:
  // Call after each unsuccessful poll. If it returns true, the waiter must register for a wakeup,
  // and should call `find_mismatch`.
  virtual bool is_wait_long(WaitState& wait_state) = 0;
  // Returns the signature code of a call that differs from `call`, if a message shows that another
  // rank is in one. It also sends mismatch probes to `awaited`.
  virtual std::optional<std::uint32_t> find_mismatch(const CollectiveCall& call, Proc awaited,
                                                     WaitState& wait_state) = 0;
  virtual void discard_mismatch_probes(const Team& team) = 0;
  // Fails if this process has a collective's message that it never received.
  virtual CheckResult check_no_unmatched_messages() = 0;

 protected:
  ~MismatchDetector() = default;
};

// The implementation that uses this process's VCIs.
MismatchDetector& get_process_mismatch_detector();

}  // namespace dunlin::coll
