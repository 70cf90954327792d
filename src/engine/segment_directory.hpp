// Tells other jobs how to open the shared memory of this job's ranks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/types.hpp"
#include "transport/shm/segment/shared_segment.hpp"

namespace dunlin {

namespace boot {
struct Placement;
}

// Processes of different jobs share memory if and only if they have the same nonzero `host_id`, so
// both ends of a pair choose the same transport. No two nodes of a job have the same one.
struct SegmentAddress {
  std::uint64_t host_id;
  std::uint64_t token;
  pid_t pid;
  int segment_fd;
  int local_index;
  int node_size;
};

// In a job of several nodes, every rank calls it before the fence that follows its start.
void publish_segment_address(const boot::Placement& placement, const shm::SharedSegment& segment);

// All ranks of the job get the same results. Not thread-safe.
class SegmentDirectory {
 public:
  SegmentDirectory(const boot::Placement& placement, const shm::SharedSegment& segment)
      : placement_(placement), segment_(segment) {}

  std::uint64_t get_own_host_id();
  // `rank` must have started.
  SegmentAddress get_address(Rank rank);

 private:
  struct Node {
    std::vector<Rank> ranks;
    std::optional<std::uint64_t> host_id;
  };

  std::uint64_t get_host_id(int node_index);
  const SegmentAddress& get_published_address(Rank rank);

  const boot::Placement& placement_;
  const shm::SharedSegment& segment_;
  std::vector<Node> nodes_;  // empty until first use
  std::map<Rank, SegmentAddress> published_addresses_;
};

}  // namespace dunlin
