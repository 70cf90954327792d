#pragma once

#include <vector>

#include "part/ready_flag.hpp"

namespace dunlin::part {

// The current round of a send, and the partitions whose Pready has finished in it. Marking is
// Pready's last access to the request, which another thread may complete and free right afterwards.
class MarkedPartitions {
 public:
  explicit MarkedPartitions(std::size_t partition_count) : flags_(partition_count) {}

  // Not concurrent with any other call.
  void start_round() {
    ++round_;
    marked_prefix_count_.store(0, std::memory_order_relaxed);
  }
  Round get_round() const { return round_; }

  ReadyFlag& get_flag(std::size_t partition) { return flags_[partition]; }
  void mark(Range partitions) { set_flags(flags_.data(), partitions, round_); }

  bool is_marked(std::size_t partition) const {
    return flags_[partition].load(std::memory_order_acquire) == get_round_tag(round_);
  }
  bool are_all_marked(Range partitions) const {
    return find_first_unmarked(partitions) >= partitions.end;
  }
  // Skips the partitions that an earlier call found marked.
  bool are_all_marked_below(std::size_t limit) {
    const std::size_t known_count = marked_prefix_count_.load(std::memory_order_acquire);
    const std::size_t first = find_first_unmarked({known_count, limit});
    if (first != known_count) marked_prefix_count_.store(first, std::memory_order_release);
    return first >= limit;
  }

 private:
  std::size_t find_first_unmarked(Range partitions) const {
    const ReadyFlag* flags = flags_.data();
    const std::uint8_t round_tag = get_round_tag(round_);
    std::size_t partition = partitions.begin;
#pragma GCC unroll 8
    for (; partition < partitions.end; ++partition) {
      if (flags[partition].load(std::memory_order_acquire) != round_tag) break;
    }
    return partition;
  }

  Round round_ = 0;
  std::vector<ReadyFlag> flags_;
  // The partitions below this are marked. Any thread may write it, also to a lower value.
  std::atomic<std::size_t> marked_prefix_count_ = 0;
};

}  // namespace dunlin::part
