// dunlin-info plan: where a job's ranks would run on a machine, and which NICs they would use.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace dunlin::info {

struct PlanOptions {
  std::optional<std::string> topology;
  std::optional<int> rank_count;
  std::optional<std::string> map_by;
  std::optional<std::string> bind_to;
  std::vector<std::string> nics;  // shell patterns for names or PCI addresses
  std::vector<int> gpus;          // the GPU visible to each rank, assigned round-robin
  bool json = false;
};

void print_plan(const PlanOptions& options);

}  // namespace dunlin::info
