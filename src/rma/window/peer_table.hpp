#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rma/window/zeroed_memory.hpp"

namespace dunlin::rma {

// Owns one entry for each rank that has been used. A lookup is one load from a flat array, of which
// only the pages with an entry are resident. `find` takes no lock; the other calls need one.
template <class Entry>
class PeerTable {
 public:
  explicit PeerTable(int rank_count)
      : rank_count_(rank_count), slots_(rank_count * sizeof(Entry*)) {}

  // Null if `rank` is out of range or has no entry.
  Entry* find(Rank rank) const {
    if (static_cast<unsigned>(rank) >= static_cast<unsigned>(rank_count_)) return nullptr;
    return get_slot(rank).load(std::memory_order_acquire);
  }

  // `rank` must be in range, and have no entry.
  Entry& insert(Rank rank, std::unique_ptr<Entry> entry) {
    Entry& inserted = *entries_.emplace_back(rank, std::move(entry)).second;
    get_slot(rank).store(&inserted, std::memory_order_release);
    return inserted;
  }

  std::vector<Entry*> list_entries() const {
    std::vector<Entry*> entries;
    for (const auto& [rank, entry] : entries_) entries.push_back(entry.get());
    return entries;
  }

  void clear() {
    for (const auto& [rank, entry] : entries_) {
      get_slot(rank).store(nullptr, std::memory_order_relaxed);
    }
    entries_.clear();
  }

 private:
  std::atomic_ref<Entry*> get_slot(Rank rank) const {
    return std::atomic_ref(static_cast<Entry**>(slots_.get())[rank]);
  }

  const int rank_count_;
  const ZeroedMemory slots_;
  std::vector<std::pair<Rank, std::unique_ptr<Entry>>> entries_;
};

}  // namespace dunlin::rma
