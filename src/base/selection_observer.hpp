// Tells `mpiexec --report` which algorithm each collective call used, and which protocol each send.
#pragma once

#include <string_view>

#include "base/types.hpp"

namespace dunlin {

enum class SelectionKind { collective, point_to_point };

// Any thread may call it, with any lock held.
using SelectionObserver = void (*)(SelectionKind kind, std::string_view operation,
                                   std::string_view algorithm, Bytes size) noexcept;

// Null unless the report is on. Set at most once, during start-up.
inline constinit SelectionObserver selection_observer = nullptr;

// Lets a caller skip the computation of the arguments, or bypass a fast path that does not record.
inline bool is_recording_selections() { return selection_observer != nullptr; }

// Call once for each collective call, or each start of a persistent one.
inline void record_algorithm(std::string_view collective, std::string_view algorithm, Bytes size) {
  if (is_recording_selections()) [[unlikely]] {
    selection_observer(SelectionKind::collective, collective, algorithm, size);
  }
}

// Call once for each message. `is_internal` marks the library's own, such as those of collectives.
inline void record_protocol(std::string_view protocol, Bytes size, bool is_internal) {
  if (is_recording_selections()) [[unlikely]] {
    selection_observer(SelectionKind::point_to_point, is_internal ? "internal send" : "send",
                       protocol, size);
  }
}

// Call once for each rendezvous message, on the rank that selects how its data is transferred.
inline void record_rendezvous_method(std::string_view method, Bytes size) {
  if (is_recording_selections()) [[unlikely]] {
    selection_observer(SelectionKind::point_to_point, "rendezvous transfer", method, size);
  }
}

}  // namespace dunlin
