// The record of which code path was selected for what, and why. `mpiexec --report` prints it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dunlin {

struct PathDecision {
  std::string subject;  // "large messages"
  std::string path;     // "pipelined ring"
  std::string reason;   // "process_vm_readv: Operation not permitted"
  std::string remedy;   // only if the path is slow, and the user can change that
  std::uint64_t occurrence_count = 1;
};

// Takes a mutex: call it once per object, never per operation. Duplicates are counted.
void record_path_decision(std::string_view subject, std::string_view path, std::string_view reason,
                          std::string_view remedy = {});

std::vector<PathDecision> get_path_decisions();

}  // namespace dunlin
