#pragma once

#include <atomic>

#include "part/layout.hpp"

namespace dunlin::part {

// Slots that replace a large staging area while the receiver lags by less than the ring, and so
// stay in the caches. Batch `b` may use slot `b % slot_count` once the receiver has fetched the
// batch that used it before. Otherwise it goes to the staging area, so Pready never waits.
struct StagingRing {
  // By batch: whether it is in its slot. The flag that publishes the batch publishes this too.
  using LocationFlag = std::atomic<bool>;

  bool contains(std::size_t batch) const {
    return location_flags[batch].load(std::memory_order_relaxed);
  }
  // Writes only a change, so that the flags' cache lines stay shared.
  void set_location(std::size_t batch, bool is_in_slot) const {
    if (contains(batch) != is_in_slot)
      location_flags[batch].store(is_in_slot, std::memory_order_relaxed);
  }
  // Has the page offset of `area_address`, the start of the batch in the staging area.
  std::byte* get_slot(std::size_t batch, const std::byte* area_address) const {
    return slots + batch % slot_count * slot_bytes +
           reinterpret_cast<std::uintptr_t>(area_address) % alignment;
  }

  static constexpr Bytes alignment = 4_KiB;

  std::size_t slot_count = 0;  // 0 if there is no ring
  Bytes slot_bytes = 0;
  LocationFlag* location_flags = nullptr;
  std::byte* slots = nullptr;
};

}  // namespace dunlin::part
