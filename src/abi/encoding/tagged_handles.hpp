// A handle encoding with 32 significant bits. A predefined handle has the value that its ABI gives
// it; any other handle is the tag of its kind plus the object's index.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "abi/encoding/object_kind.hpp"
#include "base/object.hpp"

namespace dunlin::abi {

// Maps the predefined handles of one kind to object indices, and back.
class PredefinedHandleTable {
 public:
  struct Entry {
    template <class Id>
    constexpr Entry(std::uint32_t handle_bits, Id id)
        : bits(handle_bits), index(static_cast<std::uint8_t>(id)) {}
    std::uint32_t bits;
    std::uint8_t index;
  };

  constexpr PredefinedHandleTable(std::initializer_list<Entry> entries) {
    bits_.fill(invalid_index);
    for (const Entry& entry : entries) {
      bits_[entry.index] = entry.bits;
      index_by_hash_[hash_bits(entry.bits)] = entry.index;
    }
  }

  std::uint32_t get_bits(std::uint32_t index) const { return bits_[index]; }

  // Both return `invalid_index` if `bits` is not a predefined handle.
  std::uint32_t get_index(std::uint32_t bits) const {
    const std::uint32_t candidate = index_by_hash_[hash_bits(bits)];
    return bits_[candidate] == bits ? candidate : invalid_index;
  }
  [[gnu::noinline]] std::uint32_t search_index(std::uint32_t bits) const {
    const auto* found = std::ranges::find(bits_, bits);
    return found == bits_.end() ? invalid_index : static_cast<std::uint32_t>(found - bits_.begin());
  }

 private:
  static constexpr std::uint32_t invalid_index = ~0U;
  // A perfect hash for all kinds but keyvals, which need `search_index`.
  static constexpr std::uint8_t hash_bits(std::uint32_t bits) { return bits ^ bits >> 24; }

  std::array<std::uint8_t, IndexTable::first_dynamic_index> index_by_hash_{};
  std::array<std::uint32_t, IndexTable::first_dynamic_index> bits_{};
};

// Implements the handle members of AbiTraits. `dynamic_flag` is set in every tag but a file's:
// Fortran programs such as CP2K store file handles as unit numbers, which must be positive.
template <std::uint32_t dynamic_flag>
class TaggedHandles {
 public:
  using PredefinedHandles = PredefinedHandleTable;

  template <ObjectKind kind, class Handle>
  static std::uint32_t handle_to_index(Handle handle, const PredefinedHandles& predefined) {
    const std::uint32_t index = to_bits(handle) - tag<kind>;
    const bool is_dynamic =
        index >= IndexTable::first_dynamic_index && index < IndexTable::index_limit;
    if (__builtin_expect(is_dynamic, kind == ObjectKind::win)) return index;
    if constexpr (kind == ObjectKind::keyval) return predefined.search_index(to_bits(handle));
    return predefined.get_index(to_bits(handle));
  }
  template <ObjectKind kind, class Handle>
  static Handle handle_from_index(std::uint32_t index, const PredefinedHandles& predefined) {
    return from_bits<Handle>(index < IndexTable::first_dynamic_index ? predefined.get_bits(index)
                                                                     : tag<kind> + index);
  }

  template <class Handle>
  static std::uint32_t request_to_index(Handle handle) {
    return to_bits(handle) - tag<ObjectKind::request>;
  }
  template <class Handle>
  static Handle request_from_index(std::uint32_t index) {
    return from_bits<Handle>(tag<ObjectKind::request> + index);
  }

  template <class Handle>
  static int handle_to_int(Handle handle) {
    return static_cast<int>(to_bits(handle));
  }
  template <class Handle>
  static Handle handle_from_int(int value) {
    return from_bits<Handle>(static_cast<std::uint32_t>(value));
  }

 private:
  template <ObjectKind kind>
  static constexpr std::uint32_t tag =
      (kind == ObjectKind::file ? 0 : dynamic_flag) | static_cast<std::uint32_t>(kind) << 26;

  template <class Handle>
  static std::uint32_t to_bits(Handle handle) {
    return static_cast<std::uint32_t>(get_handle_value(handle));
  }
  template <class Handle>
  static Handle from_bits(std::uint32_t bits) {
    if constexpr (std::is_pointer_v<Handle>) {
      return reinterpret_cast<Handle>(std::uintptr_t{bits});
    } else {
      return static_cast<Handle>(bits);
    }
  }
};

}  // namespace dunlin::abi
