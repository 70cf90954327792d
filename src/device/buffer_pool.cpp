#include "device/buffer_pool.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "device/tuning.hpp"

namespace dunlin::device {
namespace {

Bytes get_capacity(Bytes size) { return std::bit_ceil(std::max(size, tuning::min_buffer_bytes)); }

}  // namespace

PoolBuffer::~PoolBuffer() {
  if (pool_) pool_->release(address_, size_);
}

Buffer PoolBuffer::get_buffer() const {
  return make_byte_buffer(
      data(), size_,
      pool_->residence_ == Residence::device ? MemoryKind::device : MemoryKind::host);
}

View PoolBuffer::get_view() const {
  return {.address = address_, .is_in_host_memory = pool_->residence_ == Residence::pinned_host};
}

PoolBuffer BufferPool::allocate(Bytes size) {
  const Bytes capacity = get_capacity(size);
  const std::scoped_lock lock(mutex_);
  std::vector<Address>& free_list = free_lists_[std::countr_zero(capacity)];
  if (free_list.empty()) {
    const Bytes allocated_bytes = std::max(capacity, tuning::slab_bytes);
    const Address base = context_.allocate_memory(residence_, allocated_bytes);
    for (Bytes end = allocated_bytes; end > 0; end -= capacity)
      free_list.push_back(base + end - capacity);
  } else if (capacity >= tuning::slab_bytes) {
    cached_bytes_ -= capacity;
  }
  const Address address = free_list.back();
  free_list.pop_back();
  used_bytes_.store(get_used_bytes() + capacity, std::memory_order_relaxed);
  return {*this, address, size};
}

PoolBuffer BufferPool::try_allocate(Bytes size) try {
  return size <= tuning::max_staging_bytes ? allocate(size) : PoolBuffer();
} catch (const Error& error) {
  if (error.error_class != ErrorClass::no_mem) throw;
  return {};
}

void BufferPool::release(Address address, Bytes size) {
  const Bytes capacity = get_capacity(size);
  const std::scoped_lock lock(mutex_);
  used_bytes_.store(get_used_bytes() - capacity, std::memory_order_relaxed);
  if (capacity >= tuning::slab_bytes) {
    if (cached_bytes_ + capacity > tuning::max_cached_bytes)
      return context_.try_free_memory(residence_, address);
    cached_bytes_ += capacity;
  }
  free_lists_[std::countr_zero(capacity)].push_back(address);
}

void BufferPool::trim() {
  const std::scoped_lock lock(mutex_);
  for (auto& free_list : std::span(free_lists_).subspan(std::countr_zero(tuning::slab_bytes))) {
    for (const Address address : std::exchange(free_list, {}))
      context_.try_free_memory(residence_, address);
  }
  cached_bytes_ = 0;
}

}  // namespace dunlin::device
