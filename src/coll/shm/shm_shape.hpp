#pragma once

#include <algorithm>

#include "coll/shm/hierarchy_levels.hpp"
#include "coll/shm/shm_layout.hpp"
#include "engine/rank_map.hpp"

namespace dunlin::coll {

// The single-copy methods that work between all ranks of a context.
struct SingleCopyCapabilities {
  bool can_map = false;      // XPMEM
  bool prefers_cma = false;  // CMA is allowed, and faster than copy-in/copy-out
  bool allows_cma = false;
};

// The properties of a context that select its algorithms, and thus the order of its reductions.
// They do not depend on whether its memory could be allocated.
class ShmShape {
 public:
  // `members` is indexed by local rank.
  ShmShape(const ShmLayout& layout, RankMap members, int local_rank, bool is_oversubscribed,
           const topo::Hierarchy& hierarchy, SingleCopyCapabilities capabilities)
      : members_(std::move(members)),
        levels_(hierarchy, local_rank),
        rank_ordered_levels_(
            std::ranges::is_sorted(hierarchy.order)
                ? levels_
                : HierarchyLevels(topo::Hierarchy::make_flat(layout.rank_count), local_rank)),
        layout_(layout),
        local_rank_(local_rank),
        is_oversubscribed_(is_oversubscribed),
        capabilities_(capabilities) {}

  int size() const { return layout_.rank_count; }
  int get_local_rank() const { return local_rank_; }
  const RankMap& get_members() const { return members_; }
  bool is_oversubscribed() const { return is_oversubscribed_; }
  const SingleCopyCapabilities& get_capabilities() const { return capabilities_; }
  Bytes get_max_publish_bytes() const { return layout_.staging_buffer_bytes; }
  int get_slot_count() const { return layout_.slot_count; }
  int get_staging_buffer_count() const { return layout_.staging_buffer_count; }
  // With `keeps_rank_order`, each rank's hierarchy index equals its local rank.
  const HierarchyLevels& get_levels(bool keeps_rank_order = false) const {
    return keeps_rank_order ? rank_ordered_levels_ : levels_;
  }

 protected:
  const RankMap members_;
  const HierarchyLevels levels_;
  const HierarchyLevels rank_ordered_levels_;
  const ShmLayout layout_;
  const int local_rank_;
  const bool is_oversubscribed_;
  const SingleCopyCapabilities capabilities_;
};

}  // namespace dunlin::coll
