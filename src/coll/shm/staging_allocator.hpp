#pragma once

#include <array>
#include <optional>

#include "coll/shm/reclaim_tracker.hpp"
#include "coll/shm/shm_layout.hpp"
#include "coll/tuning.hpp"

namespace dunlin::coll {

// Allocates ranges of this rank's staging buffers, for data that does not fit a slot.
class StagingAllocator {
 public:
  StagingAllocator(const ShmLayout& layout, int local_rank, bool is_oversubscribed,
                   ReclaimTracker& tracker)
      : first_offset_(local_rank * layout.get_staging_bytes_per_rank()),
        buffer_bytes_(layout.staging_buffer_bytes),
        buffer_count_(layout.staging_buffer_count),
        is_oversubscribed_(is_oversubscribed),
        tracker_(tracker) {}

  // Returns an offset into the context's staging memory, or nothing if no buffer is reusable yet.
  // On a dedicated core, a later step's range follows the previous one, so hardware prefetching
  // continues across chunks. Otherwise two buffers alternate while they suffice, so they stay in
  // cache.
  std::optional<Bytes> try_allocate(SequenceNumber current, Bytes size, bool is_first_step);

 private:
  const Bytes first_offset_;
  const Bytes buffer_bytes_;
  const int buffer_count_;
  const bool is_oversubscribed_;
  ReclaimTracker& tracker_;
  int current_buffer_ = 0;
  Bytes used_bytes_ = 0;
  std::array<SequenceNumber, tuning::max_staging_buffer_count> last_uses_{};
};

}  // namespace dunlin::coll
