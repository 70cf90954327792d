#include "transport/shm/queues/bounce_buffer_pool.hpp"

#include <atomic>

namespace dunlin::shm {
namespace {

std::atomic_ref<bool> get_release_flag(std::byte* buffer) {
  return std::atomic_ref(*reinterpret_cast<bool*>(buffer));
}

}  // namespace

void BounceBufferPool::adopt_buffer(SharedOffset buffer, std::byte* memory) {
  if (free_buffers_.size() < max_free_count_) return free_buffers_.push_back(buffer);
  get_release_flag(memory).store(true, std::memory_order_release);
}

// It checks one release flag in each call, which bounds its cache misses.
bool BounceBufferPool::try_add_buffer() {
  --credit_count_;
  std::byte* buffer = allocated_buffers_.empty()
                          ? nullptr
                          : allocated_buffers_[next_checked_index_++ % allocated_buffers_.size()];
  if (!buffer || !get_release_flag(buffer).load(std::memory_order_acquire)) {
    // More than a peer retains, so that some always return.
    if (allocated_buffers_.size() == 2 * Bytes{max_free_count_}) return false;
    buffer =
        heap_.allocate(data_offset + cache_line_bytes + max_message_bytes_, false_sharing_size);
    allocated_buffers_.push_back(buffer);
  }
  get_release_flag(buffer).store(false, std::memory_order_relaxed);
  free_buffers_.push_back(heap_.get_shared_offset(buffer));
  return true;
}

}  // namespace dunlin::shm
