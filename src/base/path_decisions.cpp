#include "base/path_decisions.hpp"

#include <algorithm>
#include <mutex>

#include "base/no_destructor.hpp"

namespace dunlin {
namespace {

// Bounds the record's memory in programs that create objects indefinitely.
constexpr std::size_t max_decision_count = 512;

constinit std::mutex mutex;
constinit NoDestructor<std::vector<PathDecision>> decisions;

}  // namespace

void record_path_decision(std::string_view subject, std::string_view path, std::string_view reason,
                          std::string_view remedy) {
  const std::scoped_lock lock(mutex);
  const auto existing =
      std::find_if(decisions->begin(), decisions->end(), [&](const PathDecision& decision) {
        return decision.subject == subject && decision.path == path && decision.reason == reason;
      });
  if (existing != decisions->end()) {
    ++existing->occurrence_count;
  } else if (decisions->size() < max_decision_count) {
    decisions->push_back(
        {std::string(subject), std::string(path), std::string(reason), std::string(remedy)});
  }
}

std::vector<PathDecision> get_path_decisions() {
  const std::scoped_lock lock(mutex);
  return *decisions;
}

}  // namespace dunlin
