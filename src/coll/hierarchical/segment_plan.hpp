#pragma once

#include <algorithm>
#include <optional>
#include <ranges>

#include "coll/hierarchical/node_level.hpp"
#include "coll/segments.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll::hierarchical {

// Divides packed data into segments, and those into batches. In a batch, each leader of a node
// sends one segment. Large data has a leader for each NIC.
class SegmentPlan {
 public:
  SegmentPlan(const TeamHierarchy& hierarchy, std::span<const NicLeaders> nic_leaders, Rank root,
              Bytes total_bytes, Bytes element_size = 1)
      : hierarchy_(hierarchy),
        nic_leaders_(nic_leaders),
        root_(root),
        total_bytes_(total_bytes),
        leader_count_(std::max<Count>(
            std::min(nic_leaders.size(), total_bytes / tuning::min_bytes_per_leader), 1)),
        segment_bytes_(choose_segment_bytes(element_size)),
        segment_count_(count_segments(total_bytes, segment_bytes_)) {}

  // With one leader, it is the root on the root's node.
  bool has_several_leaders() const { return leader_count_ > 1; }
  Count get_batch_count() const { return divide_round_up(segment_count_, leader_count_); }
  Count get_batch(Count segment) const { return segment / leader_count_; }
  auto get_segments(Count batch) const {
    return std::views::iota(batch * leader_count_,
                            std::min((batch + 1) * leader_count_, segment_count_));
  }
  LevelTeams get_teams(Count segment) const {
    return has_several_leaders()
               ? hierarchy_.get_level_teams(root_, nic_leaders_[segment % leader_count_])
               : hierarchy_.get_level_teams(root_);
  }
  // The segment of `batch` that this rank leads.
  std::optional<Count> find_own_segment(Count batch) const {
    for (const Count segment : get_segments(batch)) {
      if (get_teams(segment).is_leader()) return segment;
    }
    return {};
  }

  Bytes get_max_segment_bytes() const { return segment_bytes_; }
  // `data` is null on a rank that ignores it.
  Buffer get_buffer(const std::byte* data, Count segment) const {
    const Bytes offset = segment * segment_bytes_;
    return make_byte_buffer(data ? const_cast<std::byte*>(data) + offset : nullptr,
                            clip_segment(total_bytes_, offset, segment_bytes_));
  }

 private:
  Bytes choose_segment_bytes(Bytes element_size) const {
    const Bytes max_bytes = hierarchy_.get_node_count() >= tuning::min_large_segment_nodes
                                ? tuning::allreduce_segment_bytes
                                : tuning::segment_bytes;
    const Bytes share_bytes =
        divide_round_up(total_bytes_ / element_size, leader_count_) * element_size;
    return get_segment_bytes(total_bytes_, std::min(share_bytes, max_bytes), element_size);
  }

  const TeamHierarchy& hierarchy_;
  std::span<const NicLeaders> nic_leaders_;
  Rank root_;
  Bytes total_bytes_;
  Count leader_count_;
  Bytes segment_bytes_;
  Count segment_count_;
};

}  // namespace dunlin::coll::hierarchical
