// The origin side of regions: finding and caching the region of a target that contains an address.
#pragma once

#include <iterator>

#include "rma/window/window_state.hpp"

namespace dunlin::rma {

// For memory of this process that a window exposes.
MemoryHandle describe_window_memory(const void* base, Bytes size);

// Returns the region of `target` that contains `address`, or an empty one, and caches its mapping.
// Also valid for static windows. May block, so do not hold the VCI lock.
Region find_region(Target& target, Aint address);

// For a local peer: whether no region has been detached since `last_region` was found.
inline bool is_last_region_current(const Target& target) {
  return !target.window.is_dynamic() ||
         target.shared_state->regions.get_version() == target.last_region_version;
}

// Hold the VCI lock for these three.
const Region& find_local_region(Target& target, Aint address);
void cache_region(Target& owner, Region region);
void evict_region(Target& owner, Aint base);

// Returns the local address of memory of `target`, or null if it cannot be mapped.
std::byte* map_memory(const Target& target, const MemoryHandle& start, Bytes size);
// Describes memory of `target` that its window-wide registration, if any, covers.
Region make_region(const Target& target, const MemoryHandle& start, Bytes size);

// For `size` bytes at `address` that are not in the window memory of `target`.
[[noreturn, gnu::cold]] void throw_range_error(Target& target, Aint address, Bytes size);

// Returns the entry of a map keyed by base address that starts last at or before `address`.
template <class Map>
auto find_last_at_or_before(Map& regions, Aint address) {
  const auto after = regions.upper_bound(address);
  return after == regions.begin() ? regions.end() : std::prev(after);
}

}  // namespace dunlin::rma
