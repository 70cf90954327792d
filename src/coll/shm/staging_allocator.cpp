#include "coll/shm/staging_allocator.hpp"

namespace dunlin::coll {

std::optional<Bytes> StagingAllocator::try_allocate(SequenceNumber current, Bytes size,
                                                    bool is_first_step) {
  const bool is_streaming = !is_first_step && !is_oversubscribed_;
  const bool is_short_first_step = is_first_step && size < buffer_bytes_;
  // Each rank that runs ahead takes more of the shared cache, and a miss costs more than the
  // context switches that a longer lead would save.
  const int buffer_count = is_short_first_step && is_oversubscribed_ ? 2 : buffer_count_;
  const Bytes capacity = is_oversubscribed_
                             ? std::min(buffer_bytes_, tuning::max_oversubscribed_batch_bytes)
                             : buffer_bytes_;
  int next = is_streaming ? (current_buffer_ + 1) % buffer_count : current_buffer_ == 0 ? 1 : 0;
  if (used_bytes_ + size > capacity ||
      (!is_streaming && tracker_.is_known_free(last_uses_[next], current))) {
    for (int i = 0; i < buffer_count && !tracker_.is_known_free(last_uses_[next], current); ++i) {
      if (current - last_uses_[i] > current - last_uses_[next]) next = i;
    }
    if (!tracker_.is_reusable(last_uses_[next], current)) return {};
    current_buffer_ = next;
    used_bytes_ = 0;
  }
  last_uses_[current_buffer_] = current;
  const Bytes offset = first_offset_ + current_buffer_ * buffer_bytes_ + used_bytes_;
  used_bytes_ += round_up(size, false_sharing_size);
  return offset;
}

}  // namespace dunlin::coll
