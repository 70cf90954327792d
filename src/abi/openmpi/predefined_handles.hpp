#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <initializer_list>

#include "base/object.hpp"

namespace dunlin::abi {

// Maps the predefined handles of one kind to object indices, and back. Their addresses are known
// only after loading, so a direct-mapped cache replaces a perfect hash. No handle is dereferenced,
// and so an invalid one is an error instead of a crash.
class PredefinedAddressTable {
 public:
  static constexpr std::uint32_t invalid_index = ~0U;

  struct Entry {
    constexpr Entry() = default;
    template <class Id>
    constexpr Entry(const void* object, Id id)
        : address(object), index(static_cast<std::uint32_t>(id)) {}
    template <class Id>
    constexpr Entry(int number, Id id) : keyval(number), index(static_cast<std::uint32_t>(id)) {}

    const void* address = nullptr;
    int keyval = -1;
    std::uint32_t index = invalid_index;
  };

  // If several entries have one index, the first is that object's handle.
  constexpr PredefinedAddressTable(std::initializer_list<Entry> entries) {
    for (std::uint8_t position = 1; const Entry& entry : entries) {
      if (!position_by_index_[entry.index]) position_by_index_[entry.index] = position;
      entries_[position++] = entry;
    }
  }

  const Entry& get_entry(std::uint32_t index) const { return entries_[position_by_index_[index]]; }

  // Both return `invalid_index` for anything but a predefined handle.
  std::uint32_t get_index(const void* address) const {
    const Entry& entry = entries_[get_cache_slot(address).load(std::memory_order_relaxed)];
    return entry.address == address ? entry.index : search_address(address);
  }
  std::uint32_t search_keyval(int keyval) const {
    for (const Entry& entry : entries_) {
      if (entry.keyval == keyval) return entry.index;
    }
    return invalid_index;
  }

 private:
  static constexpr std::size_t min_object_bytes = 256;

  std::atomic<std::uint8_t>& get_cache_slot(const void* address) const {
    return cache_[reinterpret_cast<std::uintptr_t>(address) / min_object_bytes % cache_.size()];
  }

  [[gnu::noinline, gnu::cold]] std::uint32_t search_address(const void* address) const {
    for (std::size_t position = 0; position < entries_.size(); ++position) {
      if (entries_[position].address != address) continue;
      get_cache_slot(address).store(position, std::memory_order_relaxed);
      return entries_[position].index;
    }
    return invalid_index;
  }

  std::array<Entry, 96> entries_{};  // the first is invalid
  std::array<std::uint8_t, IndexTable::first_dynamic_index> position_by_index_{};
  mutable std::array<std::atomic<std::uint8_t>, 2048> cache_{};
};

}  // namespace dunlin::abi
