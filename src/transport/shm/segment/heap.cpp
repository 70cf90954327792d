#include "transport/shm/segment/heap.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/error.hpp"
#include "os/shared_file.hpp"
#include "transport/shm/tuning.hpp"

namespace dunlin::shm {
namespace {

Bytes get_host_memory_bytes() {
  struct sysinfo host{};
  sysinfo(&host);
  return (host.totalram + host.totalswap) * host.mem_unit;
}

}  // namespace

// Best fit over address ranges, in logarithmic time. The metadata is in private memory,
// where a peer's out-of-bounds write cannot corrupt it.
class Heap::RangeAllocator {
 public:
  explicit RangeAllocator(Heap& heap) : heap_(heap) {}

  // Returns 0 if nothing fits.
  Bytes allocate_range(Bytes size, Bytes alignment) {
    const auto fit = free_by_size_.lower_bound({size + alignment - false_sharing_size, 0});
    if (fit == free_by_size_.end()) return 0;
    const auto [length, start] = *fit;
    const bool is_dirty = erase_free_range(free_.find(start));
    const Bytes aligned_start = round_up(start, alignment);
    insert_free_range(start, aligned_start - start, is_dirty);
    insert_free_range(aligned_start + size, start + length - aligned_start - size, is_dirty);
    allocated_.emplace(aligned_start, size);
    retained_bytes_ -= std::min(retained_bytes_, size);
    return aligned_start;
  }

  bool free_range(Bytes start) {
    const auto found = allocated_.extract(start);
    if (!found) return false;
    Bytes end = start + found.mapped();
    retained_bytes_ += found.mapped();
    if (const auto next_range = free_.find(end); next_range != free_.end()) {
      end += next_range->second;
      erase_free_range(next_range);
    }
    if (auto previous_range = free_.lower_bound(start);
        previous_range != free_.begin() &&
        (--previous_range, previous_range->first + previous_range->second == start)) {
      start = previous_range->first;
      erase_free_range(previous_range);
    }
    insert_free_range(start, end - start, true);
    if (retained_bytes_ > max_retained_bytes) discard_free_pages();
    return true;
  }

  void insert_free_range(Bytes start, Bytes size, bool is_dirty) {
    if (size == 0) return;
    free_.emplace(start, size);
    free_by_size_.emplace(size, start);
    if (is_dirty && size >= page_size_) dirty_.insert(start);
  }

  void discard_free_pages() {
    for (const Bytes start : std::exchange(dirty_, {})) {
      heap_.segment_.discard_pages(heap_.get_shared_offset(reinterpret_cast<void*>(start)),
                                   free_.at(start));
    }
    retained_bytes_ = 0;
  }

 private:
  // Returns whether the range was dirty.
  bool erase_free_range(std::map<Bytes, Bytes>::iterator range) {
    const bool was_dirty = dirty_.erase(range->first) > 0;
    free_by_size_.erase({range->second, range->first});
    free_.erase(range);
    return was_dirty;
  }

  const Bytes page_size_ = os::get_page_size();
  Heap& heap_;
  std::map<Bytes, Bytes> allocated_;
  std::map<Bytes, Bytes> free_;
  std::set<std::pair<Bytes, Bytes>> free_by_size_;
  std::set<Bytes> dirty_;  // the starts of free ranges that may have resident pages
  Bytes retained_bytes_ = 0;
};

Heap::Heap(SharedSegment& segment, CoreDump core_dump)
    : segment_(segment),
      core_dump_(core_dump),
      allocator_(std::make_unique<RangeAllocator>(*this)) {}
Heap::~Heap() = default;

std::byte* Heap::allocate(Bytes size, Bytes alignment) {
  std::byte* start = try_allocate(size, alignment, [] { return SIZE_MAX; });
  if (!start) {
    fail(ErrorClass::no_mem, "the shared heap has reached its maximum of {} arenas",
         max_arena_count);
  }
  return start;
}

std::byte* Heap::try_allocate(Bytes size, Bytes alignment,
                              const std::function<Bytes()>& get_max_bytes) {
  alignment = std::max(alignment, false_sharing_size);
  // The kernel does not check a sparse file's size against memory, and would kill the program
  // later.
  if (const Bytes largest_request = std::max(size, alignment);
      largest_request > arena_granularity && largest_request > get_host_memory_bytes()) {
    fail(ErrorClass::no_mem, "size {} exceeds this host's memory of {} bytes", largest_request,
         get_host_memory_bytes());
  }
  size = round_up(std::max<Bytes>(size, 1), false_sharing_size);
  const std::scoped_lock lock(mutex_);
  Bytes start = 0;
  while ((start = allocator_->allocate_range(size, alignment)) == 0) {
    if (!try_add_arena(size + alignment, get_max_bytes())) return nullptr;
  }
  if (core_dump_ == CoreDump::include) extend_core_dump(start, size);
  return reinterpret_cast<std::byte*>(start);
}

std::byte* Heap::allocate_zeroed(Bytes size, Bytes alignment) {
  if (size < min_discard_zeroing_bytes) {
    return static_cast<std::byte*>(std::memset(allocate(size, alignment), 0, size));
  }
  size = round_up(size, os::get_page_size());
  std::byte* start = allocate(size, std::max(alignment, os::get_page_size()));
  if (!segment_.discard_pages(get_shared_offset(start), size)) std::memset(start, 0, size);
  return start;
}

bool Heap::free(void* start) {
  const std::scoped_lock lock(mutex_);
  return allocator_->free_range(reinterpret_cast<Bytes>(start));
}

void Heap::trim() {
  const std::scoped_lock lock(mutex_);
  allocator_->discard_free_pages();
}

// The total doubles with each arena, or grows by a quarter where address space is limited.
bool Heap::try_add_arena(Bytes min_bytes, Bytes max_total_bytes) {
  const int count = arena_count_.load(std::memory_order_relaxed);
  Bytes total_bytes = 0;
  for (const Arena& arena : get_arenas()) total_bytes += arena.size;
  const Bytes size = os::get_address_space_limit()
                         ? round_up(std::max(min_bytes, total_bytes / 4), limited_arena_granularity)
                         : round_up(std::max(min_bytes, total_bytes), arena_granularity);
  if (count == max_arena_count || total_bytes + size > max_total_bytes) return false;
  const SharedOffset shared_offset = segment_.add_arena(size);
  const auto address = reinterpret_cast<Aint>(segment_.resolve(shared_offset));
  arenas_[count] = {address, size, shared_offset};
  arena_count_.store(count + 1, std::memory_order_release);
  // The unused last line keeps free ranges of two arenas from merging where their mappings touch.
  allocator_->insert_free_range(address, size - false_sharing_size, false);
  return true;
}

// A core dump contains each arena up to its highest allocation so far.
void Heap::extend_core_dump(Bytes address, Bytes size) {
  for (std::size_t index = 0; index < get_arenas().size(); ++index) {
    const Arena& arena = arenas_[index];
    const Bytes offset = address - arena.address;
    if (offset >= arena.size || offset + size <= dumped_bytes_[index]) continue;
    dumped_bytes_[index] = round_up(offset + size, 1_MiB);
    os::include_in_core_dump(reinterpret_cast<std::byte*>(arena.address), dumped_bytes_[index]);
  }
}

}  // namespace dunlin::shm
