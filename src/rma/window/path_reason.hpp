#pragma once

#include <string_view>

namespace dunlin::rma {

// The path decisions that the report lists, each at most once per window.
enum class PathReason {
  mapped,
  unmapped,
  no_cma,
  target_not_polling,
  no_provider_rma,
  unregistered,
  provider_rma,
  noncontiguous,
  small_operation_stream,
  provider_atomics,
  large_accumulate,
  shared_node,
  unaligned,
  straddling,
  accumulate_lock,
  device_memory,
};

struct PathReasonText {
  std::string_view chosen;
  std::string_view reason;
};

const PathReasonText& get_path_reason_text(PathReason reason);

}  // namespace dunlin::rma
